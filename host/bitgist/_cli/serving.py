"""`virtual`."""

import json
import signal
from contextlib import closing, suppress
from pathlib import Path

from bitgist._cli import console, fleet
from bitgist._cli.command import Arguments, Commands, Outcome, count, positive
from bitgist._cli.importing import add_reading_options, reading_options
from bitgist._errors import BitgistError

_FASTEST = 100


def register(commands: Commands) -> None:
    parser = commands.add(
        "virtual",
        _serve,
        "serve a virtual board on a loopback port, until stopped",
        "bitgist virtual --replay walk.csv   # then: bitgist watch --port socket://127.0.0.1:PORT",
    )
    add = parser.add_argument
    add("--replay", type=Path, metavar="PATH", help="a file or folder that its sensor loops")
    add("--speed", type=positive, default=1, help="times real time (default: 1)")
    add("--board", metavar="NAME", help="give it this board's limits, as `flash --board` does")
    add("--tcp-port", type=count, default=0, metavar="N", help="default: any that is free")
    fleet.add_membership(parser, wifi=False)
    add_reading_options(parser)
    parser.set_defaults(port="virtual")


def _serve(args: Arguments) -> Outcome:
    from bitgist._board import catalog
    from bitgist._board.virtual import VirtualPort, flash_like, serve
    from bitgist._cli import session
    from bitgist._workflow.evaluating_events import as_played
    from bitgist._workflow.playing import timed
    from bitgist._workflow.windowing import Shape, fit_input

    if args.speed > _FASTEST or args.tcp_port > 65535:
        raise BitgistError(f"--speed goes up to {_FASTEST}, and --tcp-port to 65535")
    membership = fleet.membership(args, for_flash=False)
    if args.board:
        kind = None if args.board == "virtual" else catalog.kind(args.board)
        flash_like(kind, args.folder, bool(membership))
    with session.of(args) as work:
        find, replay = work.workspace.find, None
        if takes := work.replayed(args.replay, reading_options(args)):
            known = find("encoder") or find("model") or find("sketcher")
            input = known.input if known else fit_input(takes, Shape(), console.note)
            replay, model = work.replay_of(takes, timed(input, takes), args.speed), find("model")
            if replay and model and model.input.runs_beside(input):
                replay = replay._replace(takes=as_played(model, takes, replay.takes))

    def announce(url: str) -> None:
        print(json.dumps({"port": url}) if args.json else url, flush=True)
        console.note(f"Serving until Ctrl-C. In another terminal: bitgist doctor --port {url}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        closing(VirtualPort(args.folder, replay, membership=membership)) as board,
    ):
        if membership:
            fleet.equip(args, board)
        serve(board, args.tcp_port, announce)
    return Outcome(None, "bitgist sketch --port virtual, for what it has seen")
