"""A simulated fleet of ceiling fans: collected through Mosquitto, ranked, and learned from.

    python benchmarks/fleet.py DATA [--only collect|odd|drift|learn|board]

DATA holds fan.npz. There is one real fan, so a "machine" here is its own stretches of that fan's
four speeds, with hours of its own at each. A faulty one has a coin on a blade whenever it turns.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from markdown_table import print_table

from bitgist._cluster import peers
from bitgist._cluster.decode import solve
from bitgist._cluster.design import design_for_machine, design_sketcher
from bitgist._cluster.feature_spaces import feature_space
from bitgist._commands.fleet import status
from bitgist._commands.session import Reporter, Session
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch, Sums
from bitgist._fleet import keys
from bitgist._fleet.collecting import Collector
from bitgist._fleet.store import FILE_NAME, open_store
from bitgist._folder.baselines import EVERY_BOARD, Baselines, Record, Version
from bitgist._folder.workspace import Workspace
from bitgist_shared import container

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from rig.broker import Mosquitto, find  # noqa: E402
from rig.simulated_board import SimulatedBoard  # noqa: E402

SPEEDS = ("off", "low", "medium", "high")
RATE_HZ = 200
SKETCH_BYTES = 16384
DAY_S = 2400  # that stand for a day
STRETCHES = 12  # at each speed, in a day
STRIDE = 4  # windows overlap ninefold, so only every fourth is sketched
CONNECTIONS = 500  # open at once
BITGIST = [sys.executable, "-m", "bitgist"]

Published = tuple[list[tuple[str, bytes]], int]  # a board's messages, and its windows


class Fans:
    def __init__(self, data: Path, sketch_bytes: int | None = None) -> None:
        """The sketcher is a board's usual one, unless its sums are to fill `sketch_bytes`."""
        recorded = {k: v.reshape(-1, 3) / 2048 for k, v in np.load(data / "fan.npz").items()}
        healthy = np.concatenate([recorded[speed] for speed in SPEEDS])
        form = {"rate_hz": RATE_HZ, "names": ("ax", "ay", "az"), "units": ("g",) * 3}
        input = Input.fit(healthy, window=None, hop=None, features="vibration", **form)
        self.features = {
            name: input.scan(input.quantise(rows)).observed.features
            for name, rows in recorded.items()
        }
        sample = np.concatenate([self.features[speed][::9] for speed in SPEEDS])[:256]
        self.sketcher, self.speeds = design_sketcher(input, sample), list(SPEEDS)
        if sketch_bytes:
            usual = len(SimulatedBoard("", self.sketcher).sketch(self.sums(sample))[1])
            frequencies = len(self.sketcher.rows) + (sketch_bytes - usual) // 32 * 4 + 4
            self.sketcher = design_for_machine(input, sample, 0, frequencies)

    def sums(self, features: Array) -> Sums:
        return Sums.of(self.sketcher, features)

    def character(self, random: np.random.Generator, apart_db: float) -> Array:
        """What is added to every window of one machine: its own gain in each band."""
        space = feature_space(self.sketcher.input)
        return np.rint(random.normal(0, apart_db * space.unit, space.dimensions) * space.sketched)

    def day(
        self, random: np.random.Generator, faulty: bool, character: Array, evenness: float = 2
    ) -> Sums:
        stretches = []
        shares = random.dirichlet([evenness] * len(self.speeds))
        for speed, share in zip(self.speeds, shares, strict=True):
            windows = self.features[f"{speed}_coin" if faulty and speed != "off" else speed]
            length = int(share * DAY_S * RATE_HZ / self.sketcher.input.hop / STRETCHES)
            starts = random.integers(len(windows) - length, size=STRETCHES)
            stretches += [windows[start : start + length : STRIDE] for start in starts]
        return self.sums((np.concatenate(stretches) + character).astype(np.int16))

    def messages(
        self,
        count: int,
        seed: int,
        apart_db: float = 0,
        every: int = 10,
        slots: object = None,
        always: bool = False,
    ) -> Iterator[Published]:
        """One board in `every` is faulty on its second day, and with `always` on its first too."""
        random = np.random.default_rng(seed)
        for number in range(count):
            board = SimulatedBoard(f"fan {number}", self.sketcher)
            own = self.character(random, apart_db)
            bad = number % every == 0
            first, second = self.day(random, bad and always, own), self.day(random, bad, own)
            both = Sums.total(self.sketcher, [first, second])
            opening = [
                board.message("online", online=True),
                board.state(),
                board.status(slots=slots or {}),
            ]
            yield [*opening, board.sketch(first), board.sketch(both)], both.windows


class Cost(NamedTuple):
    cpu_s: float
    megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.cpu_s:.1f}", f"{self.megabytes:.0f}"]


def watch(process: subprocess.Popen[bytes], done: object = None) -> Cost:
    """Until it ends, or `done()`; the first import is included."""
    watched, cost, deadline = psutil.Process(process.pid), Cost(0, 0), time.monotonic() + 900
    while process.poll() is None and time.monotonic() < deadline:
        used = watched.cpu_times()
        memory = max(cost.megabytes, watched.memory_info().rss / 1e6)
        cost = Cost(used.user + used.system, memory)
        if callable(done) and done():
            break
        time.sleep(0.05)
    return cost


def packet(kind: int, body: bytes) -> bytes:
    length, head = len(body), [kind]
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


def field(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def publish(port: int, boards: Sequence[list[tuple[str, bytes]]]) -> None:
    """Each board has a connection of its own, and sends as fast as the broker takes it."""
    for start in range(0, len(boards), CONNECTIONS):
        with ExitStack() as stack:
            lines = []
            for number in range(start, min(start + CONNECTIONS, len(boards))):
                line = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
                line.sendall(packet(0x10, field("MQTT") + b"\4\2\0\0" + field(f"board{number}")))
                line.recv(4)
                lines.append((line, boards[number]))
            for line, messages in lines:
                sent = (packet(0x31, field(topic) + payload) for topic, payload in messages)
                line.sendall(b"".join(sent) + packet(0xC0, b""))
            for line, _ in lines:
                line.recv(2)


def collect(fans: Fans, count: int) -> list[list[str]]:
    boards, windows = zip(*fans.messages(count, seed=count), strict=True)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        Workspace(folder).save("sketcher", fans.sketcher)

        def start(*command: object, notes: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
            output = stack.enter_context((folder / "output").open("wb"))
            words = list(map(str, command))
            process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=notes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def has_all() -> bool:
            time.sleep(0.2)
            with open_store(Workspace(folder)) as store:
                return sum(board.samples for board in store.boards()) == sum(windows)

        with Mosquitto(folder / "broker") as broker:
            common = "-h", "127.0.0.1", "-p", broker.port, "-t", "bitgist/#"
            floor = start(find("mosquitto_sub"), *common, "-C", sum(map(len, boards)))
            time.sleep(1)
            began = time.monotonic()
            publish(broker.port, boards)
            floor.wait(600)
            floor_s = time.monotonic() - began
        with Mosquitto(folder / "broker") as broker:
            collector = start(
                *BITGIST, "fleet", "collect", "--broker", broker.url, notes=subprocess.PIPE
            )
            assert collector.stderr and b"Collecting" in collector.stderr.readline()
            began = time.monotonic()
            publish(broker.port, boards)
            cost = watch(collector, has_all)
            took = time.monotonic() - began
            assert has_all()
            collector.terminate()
            collector.wait()
        stored = (folder / FILE_NAME).stat().st_size

        ranking = watch(start(*BITGIST, "fleet", "status", "--json"))
        ranked = json.loads((folder / "output").read_bytes())["boards"]
        faulty = np.array([int(each["name"].split()[1]) % 10 == 0 for each in ranked])
        flagged = np.array([each["odd"] or each["drifting"] for each in ranked])

        subprocess.run([*BITGIST, "fleet", "export", "each"], cwd=folder, capture_output=True)
        began = time.monotonic()
        plain = watch(start(*BITGIST, "merge", "each", "-o", "plain.bitgist"))
        plain_s, began = time.monotonic() - began, time.monotonic()
        example = [sys.executable, str(ROOT / "examples/merge_on_dask.py")]
        subprocess.run(
            [*example, "each", "dask.bitgist"], cwd=folder, check=True, capture_output=True
        )
        dask_s = time.monotonic() - began
        same = (folder / "dask.bitgist").read_bytes() == (folder / "plain.bitgist").read_bytes()
    name, size = f"{count:,}", f"{len(boards[0][-1][1]):,}"
    return [
        [name, size, f"{took:.1f}", f"{floor_s:.1f}", *cost.cells(), f"{stored / 1e6:.0f}"],
        [name, *ranking.cells(), *(f"{flagged[x].sum()} of {x.sum()}" for x in (faulty, ~faulty))],
        [name, f"{plain_s:.1f}", f"{plain.megabytes:.0f}", f"{dask_s:.1f}", str(same)],
    ]


def odd(fans: Fans, count: int, fleets: int, apart_db: float, evenness: float) -> list[str]:
    """Beside the obvious test: twice the median distance from the median sketch."""
    random, faulty = np.random.default_rng(1000 + count), np.arange(count) % 10 == 0
    ours, obvious = [], []
    for _ in range(fleets):
        days = [fans.day(random, bad, fans.character(random, apart_db), evenness) for bad in faulty]
        waves = np.array([each.waves.ravel() for each in days])
        apart = np.linalg.norm(waves - np.median(waves, axis=0), axis=1)
        ours.append(np.array(peers.oddness(count, days.__getitem__)) >= 1)
        obvious.append(apart >= 2 * np.median(apart))
    shares = np.array(ours), np.array(obvious)
    cells = [f"{each[:, faulty].mean():.0%} / {each[:, ~faulty].mean():.1%}" for each in shares]
    return [f"{fleets} of {count}", f"{apart_db}", "even" if evenness > 1 else "lopsided", *cells]


@contextmanager
def collected(fans: Fans, boards: Iterable[Published]) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        workspace.save("sketcher", fans.sketcher)
        with open_store(workspace, "collect") as store:
            collector = Collector(store, keys.owner_key)
            for messages, _ in boards:
                for message in messages:
                    collector.receive(*message)
        yield workspace


def drift(fans: Fans, count: int, apart_db: float, armed: bool) -> list[str]:
    healthy = Sketch.of(fans.sketcher, [fans.features[speed] for speed in SPEEDS])
    centroids = solve(healthy, None).centroids
    slots = {"centroids": container.header(centroids.to_bytes())[3]} if armed else {}
    with collected(fans, fans.messages(count, 2000, apart_db, 4, slots)) as workspace:
        store = Baselines(workspace)
        store.enforce(Record(EVERY_BOARD), Version.of(centroids))
        store.save()
        began = time.process_time()
        standings = status(Session(workspace.folder, None, Reporter()))["boards"]
    faulty = np.array([int(each["name"].split()[1]) % 4 == 0 for each in standings])
    flagged = np.array([each["drifting"] for each in standings])
    counts = [f"{flagged[x].sum()} of {x.sum()}" for x in (faulty, ~faulty)]
    return [
        "armed" if armed else "first day",
        f"{apart_db}",
        *counts,
        f"{time.process_time() - began:.0f}",
    ]


def learn(fans: Fans, seed: int, flags: Sequence[str]) -> tuple[float, float, int]:
    """Shares of faulty and of healthy windows beyond the edge, and the machines left out."""
    with collected(fans, fans.messages(10, seed, always=True)) as workspace:
        command = [*BITGIST, "-C", str(workspace.folder), "cluster", "--json", *flags]
        said = subprocess.run(command, capture_output=True, check=True).stdout
        centroids = workspace.load("centroids")

    def beyond(*names: str) -> float:
        return float(np.mean([np.mean(centroids.judge(fans.features[n])[1] > 100) for n in names]))

    faults = [f"{speed}_coin" for speed in ("low", "medium") if speed in fans.speeds]
    return beyond(*faults), beyond(*fans.speeds), len(json.loads(said)["left_out"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("collect", "odd", "drift", "learn", "board"))
    parser.add_argument("--boards", type=int, nargs="+", default=[1000, 3000])
    args = parser.parse_args()

    if args.only in (None, "collect"):
        large = Fans(args.data, SKETCH_BYTES)
        heads = (
            ["sketch bytes", "collected, s", "mosquitto_sub, s", "CPU s", "peak MB", "store MB"],
            ["status: CPU s", "peak MB", "faulty flagged", "healthy flagged"],
            ["merge, s", "peak MB", "on Dask, s", "same bytes"],
        )
        tables = zip(*(collect(large, count) for count in args.boards), strict=True)
        for head, rows in zip(heads, tables, strict=True):
            print_table(["boards", *head], rows)
    fans = Fans(args.data)
    if args.only in (None, "odd"):
        cases = (10, 40, 0, 2), (10, 40, 0, 0.3), (200, 2, 0, 2), (30, 10, 1, 2)
        head = ["fleets", "dB apart", "hours", "odd: faulty / healthy", "distance from median"]
        print_table(head, [odd(fans, *case) for case in cases])
    if args.only in (None, "drift"):
        head = ["baseline", "dB apart", "faulty drifting", "healthy drifting", "CPU s"]
        print_table(head, [drift(fans, 40, *case) for case in ((0, True), (0, False), (3, False))])
    if args.only in (None, "learn"):
        rows = []
        for fans.speeds in (["low"], list(SPEEDS)):
            for flags in ([], ["--keep-odd"]):
                caught, false, left = np.mean([learn(fans, seed, flags) for seed in range(4)], 0)
                cells = f"{caught:.0%}", f"{false:.1%}", f"{left:.1f}"
                rows.append([" ".join(["cluster", *flags]), str(len(fans.speeds)), *cells])
        head = ["4 fleets of 10", "speeds", "faulty windows beyond", "healthy", "left out"]
        print_table(head, rows)
    if args.only in (None, "board"):
        from fleet_on_pico import measure

        measure(fans.sketcher)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as private:
        os.environ[keys.KEY_VARIABLE] = str(Path(private, "fleet.key"))
        main()
