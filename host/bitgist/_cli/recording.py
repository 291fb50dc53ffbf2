"""`calibrate` and `record`."""

from typing import TYPE_CHECKING, Any

from bitgist._cli.command import (
    Arguments,
    Commands,
    Outcome,
    Parser,
    add_far_list,
    add_replay,
    add_shape,
    count,
    names,
    positive,
    seed,
)
from bitgist._cli.importing import add_reading_options, describe, reading_options
from bitgist._cli.sketching import add_features

if TYPE_CHECKING:
    from bitgist._workflow.studio.plan import Plan


def register(commands: Commands) -> None:
    parser = commands.add(
        "calibrate",
        _calibrate,
        "design the encoders from a short look at every class, or at a machine at work",
        "bitgist calibrate idle wave shake\n  bitgist calibrate --seconds 600   # no labels",
    )
    parser.add_argument("labels", metavar="LABEL", nargs="*", help="prompts for each in turn")
    parser.add_argument(
        "--seconds", type=positive, help="for each label (default: 5, or 30 without labels)"
    )
    parser.add_argument(
        "--again", action="store_true", help="even if that sets aside takes recorded as codes"
    )
    parser.add_argument(
        "--method",
        choices=("softmax", "counts", "paper"),
        default="softmax",
        help="that the codes are for; paper draws Gaussian hyperplanes",
    )
    parser.add_argument("--seed", type=seed, default=0)
    _add_common(parser)
    add_features(parser)
    add_reading_options(parser)

    parser = commands.add(
        "record",
        _record,
        "record takes from the board, which sends only bits",
        "bitgist record idle wave shake\n  bitgist record --events circle zigzag\n"
        "  bitgist record pump_on --tally --seconds 3600",
    )
    parser.add_argument("labels", metavar="LABEL", nargs="+")
    parser.add_argument(
        "--seconds", type=positive, help="of each take (default: 15, or all that is replayed)"
    )
    parser.add_argument(
        "--takes",
        type=count,
        metavar="N",
        help="of each label (default: 2; 1 with --seconds; 10 repeats with --events)",
    )
    ways = parser.add_mutually_exclusive_group()
    for way, summary in {
        "events": "things that happen once: a cue for each repeat",
        "tally": "count patterns on the board, for as long as you like",
        "raw": "keep the samples, so that training can design the bits",
        "listen": "from any device that prints lines of numbers",
    }.items():
        ways.add_argument(f"--{way}", dest="way", action="store_const", const=way, help=summary)
    add = parser.add_argument_group("with --listen").add_argument
    add("--baud", type=count, default=115200, help="default: 115200")
    add("--rate", type=positive, metavar="HZ", help="samples a second (default: measured)")
    add("--columns", type=names, default=(), metavar="NAMES", help="such as time,x,y,z")
    add("--units", type=names, default=(), help="such as g, or m/s^2,rad/s")
    _add_common(parser)
    parser.set_defaults(way="codes", method="softmax", seed=0)


def _add_common(parser: Parser) -> None:
    add_replay(parser)
    add_shape(parser)
    add_far_list(parser)


def _calibrate(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._workflow.calibrating import FOR_MACHINES
    from bitgist._workflow.studio.calibrate import calibrate

    plan = _plan(args, features=args.features, reading=reading_options(args), again=args.again)
    with session.of(args) as work:
        data = calibrate(work, plan)
    if data["front_end"] in FOR_MACHINES:
        return Outcome(
            data, "let the healthy machine run through all its states, then: bitgist sketch"
        )
    record = work.with_port("bitgist record LABEL...")
    return Outcome(data, f"{record}; or, without labels, let it run and then: bitgist sketch")


def _record(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._files.importers import ReadOptions
    from bitgist._workflow.studio.listen import listen
    from bitgist._workflow.studio.record import record

    reading = ReadOptions(rate=args.rate, columns=args.columns, units=args.units)
    plan = _plan(args, takes=args.takes, way=args.way, reading=reading)
    with session.of(args) as work:
        if args.way == "listen":
            data = {"takes": list(map(describe, listen(work, plan, args.baud)))}
        else:
            data = record(work, plan)
    labels = {take.label for take in work.workspace.takes.all()}
    labels.update(label for tally in work.workspace.tallies().values() for label in tally.labels)
    if len(labels) < 2 and args.way != "events":
        return Outcome(data, work.with_port("bitgist record ANOTHER_LABEL") + ", such as idle")
    return Outcome(data, "bitgist train" + " --method counts" * (args.way == "tally"))


def _plan(args: Arguments, **more: Any) -> "Plan":
    from bitgist._workflow.studio.plan import Plan

    common = ("labels", "seconds", "replay", "window", "hop", "far", "method", "seed")
    return Plan(**{name: getattr(args, name) for name in common}, **more)
