"""`fleet`, and the flags with which `flash` and `virtual` make a board join one."""

import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitgist._cli import console
from bitgist._cli.flags import Arguments, Commands, Outcome, Parser, add_disarm, positive
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._board.client import Client
    from bitgist._board.link import Port
    from bitgist._fleet.broker import Broker
    from bitgist._fleet.keys import Membership


_URL = "mqtts://USER@HOST:PORT or mqtt://HOST:PORT; the password is in BITGIST_BROKER_PASSWORD"
_STALE_S = 600


def register(commands: Commands) -> None:
    summary = "collect from, judge and update boards through an MQTT broker"
    example = "bitgist fleet collect --broker mqtt://192.168.1.20"
    actions = Commands(commands.add("fleet", _no_action, summary, example))

    parser = actions.add("collect", _collect, "store what boards publish, until stopped", example)
    _add_broker(parser, required=True)
    parser.add_argument("--seconds", type=positive, metavar="N", help="stop after this long")

    summary = "every board, the most worrying first"
    parser = actions.add("status", _status, summary, "bitgist fleet status")
    note = "decode the sketch of every board that may have drifted, however long that takes"
    parser.add_argument("--thorough", action="store_true", help=note)

    parser = actions.add(
        "deploy",
        _deploy,
        "send the folder's model or centroids to boards",
        "bitgist fleet deploy --broker mqtt://192.168.1.20 --name pump-3",
    )
    _add_broker(parser, required=True)
    add = parser.add_argument
    add("--name", action="append", default=[], help="only this board; repeat it for more")
    add("--only", choices=("model", "centroids"), help="default: whichever the folder has")
    add("--seconds", type=positive, default=30, metavar="N", help="to wait for them (default: 30)")
    add_disarm(parser)

    summary = "write each board's sketch as a file"
    parser = actions.add("export", _export, summary, "bitgist fleet export pumps/")
    parser.add_argument("output", metavar="FOLDER", type=Path)

    summary = "retire a board, and drop what was collected from it"
    parser = actions.add("forget", _forget, summary, "bitgist fleet forget pump-3")
    parser.add_argument("name", metavar="NAME", help="its name or its id")


def add_membership(parser: Parser, wifi: bool) -> None:
    _add_broker(parser, required=False)
    parser.add_argument("--name", help="in the fleet (default: the board's kind and id)")
    note = "if your signing key is lost: go on with another, which every board must then be given"
    parser.add_argument("--new-key", action="store_true", help=note)
    if wifi:
        note = "the network's name; its password is in BITGIST_WIFI_PASSWORD, or is asked for"
        parser.add_argument("--wifi", metavar="NAME", help=note)


def membership(args: Arguments, for_flash: bool) -> "Membership | None":
    """What the flags of `add_membership` ask for. `--broker none` asks for nothing."""
    if args.broker in (None, "none"):
        if args.name is not None or args.ca or args.new_key or getattr(args, "wifi", None):
            raise BitgistError(
                "--name, --ca, --new-key and --wifi are for a fleet; add --broker URL"
            )
        return None
    from bitgist._commands.fleet import enrol
    from bitgist._fleet.keys import Membership, with_wifi
    from bitgist._folder.workspace import Workspace

    if not for_flash:
        member = Membership(_broker(args), args.name)
    elif "virtual" in (args.port, args.board):
        raise BitgistError(
            "the virtual board is in a fleet only while it runs; "
            "use `bitgist virtual --broker URL --name NAME`"
        )
    else:
        member = with_wifi(_broker(args), args.name, args.wifi, _ask_secret)
    enrol(Workspace(args.folder), args.new_key)
    return member


def equip(args: Arguments, port: "Port") -> None:
    """Have a virtual board that joins a fleet sketch as the folder's other boards do."""
    from bitgist._board.client import client_on
    from bitgist._commands import fleet
    from bitgist._folder.workspace import Workspace

    fleet.equip(client_on(port, "the virtual port"), Workspace(args.folder), console.note)


def welcome(args: Arguments, client: "Client") -> dict[str, Any]:
    """The status of a board that `flash` has added to a fleet, once it has had time to connect."""
    from bitgist._commands import fleet
    from bitgist._fleet.keys import key_path
    from bitgist._folder.workspace import Workspace

    console.note(f"Hearing it and updating it need {key_path()}. Keep a copy of that.")
    fleet.equip(client, Workspace(args.folder), console.note)
    console.note("Waiting for the board to reach the broker.")
    return fleet.await_connection(client)


def _add_broker(parser: Parser, required: bool) -> None:
    parser.add_argument("--broker", required=required, metavar="URL", help=_URL)
    note = "for mqtts: the certificate of the authority that signed the broker's"
    parser.add_argument("--ca", type=Path, metavar="FILE", help=note)
    note = "let the password cross the network unencrypted, by mqtt://"
    parser.add_argument("--allow-plain-password", action="store_true", help=note)


def _broker(args: Arguments) -> "Broker":
    from bitgist._fleet.broker import Broker

    return Broker.parse(args.broker, args.ca, _ask_secret, args.allow_plain_password)


def _ask_secret(question: str) -> str | None:
    from getpass import getpass

    return getpass(console.plain(f"{question}: "), sys.stderr) if console.interactive() else None


def _no_action(_: Arguments) -> Outcome:
    raise BitgistError("say what to do: collect, status, deploy, export or forget")


def _collect(args: Arguments) -> Outcome:
    from bitgist._commands.fleet import collect
    from bitgist._folder.workspace import Workspace

    broker = _broker(args)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        data = collect(Workspace(args.folder), broker, args.seconds, console.note)
    finally:
        signal.signal(signal.SIGTERM, before)
    console.say(f"{data['path']} holds {data['samples']:,} windows; boards: {data['boards']:,}.")
    _show_dropped(data["dropped"])
    return Outcome(data, "bitgist fleet status" if data["boards"] else "bitgist flash --broker URL")


def _status(args: Arguments) -> Outcome:
    from bitgist._commands.fleet import status
    from bitgist._fleet.messages import NEEDS_FLASH
    from bitgist._fleet.ranking import timestamp
    from bitgist._folder.workspace import Workspace

    ranking = status(Workspace(args.folder), args.thorough)
    boards = [each.to_json() for each in ranking.standings]
    rows = [
        (
            board["name"],
            " ".join(standing.concerns) or "ok",
            board["state"] or board["label"] or "",
            f"{board['samples']:,}",
            f"{len(standing.alarms):,}",
            board["last_seen"],
            "; ".join(board["reasons"]),
        )
        for standing, board in zip(ranking.standings, boards, strict=True)
    ]
    console.table(("board", "concerns", "now", "windows", "alarms", "last seen", ""), rows)
    _show_dropped(ranking.dropped)
    for name in ranking.outdated:
        console.warn(f"{name} is not heard: {NEEDS_FLASH}")
    if ranking.undecoded:
        console.warn(f"{ranking.undecoded:,} more may have drifted; add --thorough to find out")
    until = timestamp(ranking.listened) if ranking.listened else None
    if ranking.listened and time.time() - ranking.listened > _STALE_S:
        console.warn(f"nothing has been collected since {until}; run `bitgist fleet collect`")
    data = {"boards": boards, "samples": ranking.samples, "dropped": ranking.dropped}
    data |= {
        "collected_until": until,
        "undecoded": ranking.undecoded,
        "needs_flash": ranking.outdated,
    }
    return Outcome(data, "bitgist report, for the same as a page")


def _deploy(args: Arguments) -> Outcome:
    from bitgist._commands.fleet import deploy
    from bitgist._fleet.deploying import FOREIGN, OUTDATED, REFUSED
    from bitgist._folder.workspace import Workspace

    workspace, broker = Workspace(args.folder), _broker(args)
    sent, found = deploy(workspace, broker, args.only, args.name, args.seconds, args.disarm)
    console.table(("board", " and ".join(sent), ""), [(d.name, d.result, d.reason) for d in found])
    counts = Counter(each.result for each in found)
    console.say(", ".join(f"{count:,} {result}" for result, count in counts.items()) + ".")
    data = {"boards": [each._asdict() for each in found], "sent": sent}
    # Somebody else's boards on the same broker are no failure, unless they were asked for.
    failed = counts[REFUSED] + counts[OUTDATED]
    if failed or counts[FOREIGN] > (0 if args.name else len(found) - 1):
        return Outcome(data, "mend what is named above, then run this again", ok=False)
    return Outcome(data, "bitgist fleet status")


def _export(args: Arguments) -> Outcome:
    from bitgist._commands.fleet import export
    from bitgist._folder.workspace import Workspace

    written = export(Workspace(args.folder), args.output, lambda text: console.note(f"{text}."))
    console.say(f"Sketches written to {args.output}: {len(written):,}.")
    data = {"boards": written, "samples": sum(each["samples"] for each in written)}
    return Outcome(data, f"bitgist cluster {args.output}")


def _forget(args: Arguments) -> Outcome:
    from bitgist._commands.fleet import forget
    from bitgist._folder.workspace import Workspace

    gone = forget(Workspace(args.folder), args.name)
    windows = sum(board.samples for board in gone)
    console.say(f"Forgot {args.name} and {windows:,} windows. It returns if it is still running.")
    data = {"boards": [{"name": it.name, "id": it.id, "samples": it.samples} for it in gone]}
    return Outcome(data, "bitgist fleet status")


def _show_dropped(dropped: dict[str, int]) -> None:
    if counts := [f"{count:,} {kind}" for kind, count in dropped.items() if count]:
        console.note(f"Messages dropped so far: {', '.join(counts)}.")
