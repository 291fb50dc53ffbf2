"""`alarms`, `accept` and `states`: living with an armed board."""

from typing import Any

from bitgist._cli import console
from bitgist._cli.command import Arguments, Commands, Outcome, Parser, add_port, add_replay
from bitgist._cli.importing import add_reading_options, reading_options
from bitgist._errors import BitgistError


def register(commands: Commands) -> None:
    summary = "pull the board's log of alarms, and say what changed in each"
    add_port(commands.add("alarms", _alarms, summary, "bitgist alarms"))

    parser = commands.add(
        "accept",
        _accept,
        "take what the board has seen lately as healthy too",
        "bitgist accept --name remounted\n  bitgist accept --undo",
    )
    parser.add_argument("--name", help="for the new state")
    parser.add_argument("--undo", action="store_true", help="take back the last `accept`")
    _add_owner(parser)
    add_replay(parser)
    add_reading_options(parser)

    parser = commands.add(
        "states",
        _states,
        "show the hours in each state, or name the states",
        "bitgist states\n  bitgist states 1=high 2=low 3=off",
    )
    parser.add_argument("names", metavar="OLD=NEW", nargs="*", help="OLD is a name or a number")
    _add_owner(parser)
    add_port(parser)


def _add_owner(parser: Parser) -> None:
    parser.add_argument(
        "--baseline", metavar="NAME", help="of this group, or of this board of a fleet; no cable"
    )


def _alarms(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._report.alarm_words import how_long, when
    from bitgist._workflow.alarms import alarms

    with session.of(args) as work:
        data = alarms(work)
    if not data["alarms"]:
        console.say("The board has logged no alarm.")
        return Outcome(data, work.with_port("bitgist sketch"))
    rows = [(when(each), how_long(each), each["state"], each["cause"]) for each in data["alarms"]]
    console.table(("rose", "lasted", "from", "cause"), rows)
    if data["alarms"][-1]["ending"] == "cleared":
        return Outcome(data, "look at the machine; the alarm has cleared")
    step = "look at the machine; if it is healthy as it runs now: "
    return Outcome(data, step + work.with_port("bitgist accept"))


def _accept(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._workflow.alarms import accept, undo_accept

    if args.undo and (args.replay or args.name):
        raise BitgistError("--undo takes neither --replay nor --name")
    with session.of(args) as work:
        if args.undo:
            data = undo_accept(work, args.baseline)
        else:
            data = accept(
                work,
                name=args.name,
                replay=args.replay,
                options=reading_options(args),
                owner=args.baseline,
            )
    _show(data["baseline"], "learnt from")
    return Outcome(data, work.with_port("bitgist watch"))


def _states(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._workflow.alarms import states

    if not all("=" in text for text in args.names):
        raise BitgistError("name a state as OLD=NEW, such as 1=high")
    with session.of(args) as work:
        data = states(work, dict(text.split("=", 1) for text in args.names), args.baseline)
    _show(data["states"], "time")
    return Outcome(data, "bitgist sketch, for the hours since; or bitgist report")


def _show(states: list[dict[str, Any]], heading: str) -> None:
    rows = [(s["name"], spent(s["samples"], s["hours"]), s["description"]) for s in states]
    console.table(("", heading, ""), rows)


def spent(windows: float, hours: float | None) -> str:
    from bitgist._learn.monitoring.learning import duration, span

    return span(windows, None) if hours is None else duration(3600 * hours)
