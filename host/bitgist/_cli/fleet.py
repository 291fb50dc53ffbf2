"""`fleet`, and the flags with which `flash` and `virtual` make a board join one."""

import signal
from collections import Counter
from pathlib import Path
from typing import Any

from bitgist._cli import console
from bitgist._cli.flags import Arguments, Commands, Outcome, Parser, add_disarm, calls, positive
from bitgist._errors import BitgistError

_URL = "mqtts://USER@HOST:PORT or mqtt://HOST:PORT; the password is in BITGIST_BROKER_PASSWORD"


def add_fleet(commands: Commands) -> None:
    summary = "collect from, judge and update boards through an MQTT broker"
    example = "bitgist fleet collect --broker mqtt://192.168.1.20"
    actions = Commands(commands.add("fleet", _no_action, summary, example))

    parser = actions.add("collect", _collect, "store what boards publish, until stopped", example)
    _add_broker(parser, required=True)
    parser.add_argument("--seconds", type=positive, metavar="N", help="stop after this long")

    summary = "every board, the most worrying first"
    handler = calls("_commands.fleet:status", _show_status)
    parser = actions.add("status", handler, summary, "bitgist fleet status")
    note = "decode the sketch of every board that may have drifted, however long that takes"
    parser.add_argument("--thorough", action="store_true", help=note)

    parser = actions.add(
        "deploy",
        calls("_commands.fleet:deploy", _show_deploy),
        "send the folder's model or centroids to boards",
        "bitgist fleet deploy --broker mqtt://192.168.1.20 --name pump-3",
    )
    _add_broker(parser, required=True)
    add = parser.add_argument
    note = "only this board; repeat it for more"
    add("--name", dest="names", metavar="NAME", action="append", default=[], help=note)
    add("--only", choices=("model", "centroids"), help="default: whichever the folder has")
    add("--seconds", type=positive, default=30, metavar="N", help="to wait for them (default: 30)")
    add_disarm(parser)

    summary = "have a board take the state that has raised its alarm as healthy"
    handler = calls("_commands.fleet:accept", _show_accept)
    parser = actions.add("accept", handler, summary, "bitgist fleet accept pump-3")
    parser.add_argument("name", metavar="NAME", help="its name or its id")
    _add_broker(parser, required=False)
    parser.add_argument("--seconds", type=positive, default=30, metavar="N", help="to wait for it")

    summary = "write each board's sketch as a file"
    handler = calls("_commands.fleet:export", _show_export)
    parser = actions.add("export", handler, summary, "bitgist fleet export pumps/")
    parser.add_argument("output", metavar="FOLDER", type=Path, help="where to write them")

    summary = "retire a board, and drop what was collected from it"
    handler = calls("_commands.fleet:forget", _show_forget)
    parser = actions.add("forget", handler, summary, "bitgist fleet forget pump-3")
    parser.add_argument("name", metavar="NAME", help="its name or its id")


def add_membership(parser: Parser, wifi: bool) -> None:
    _add_broker(parser, required=False)
    parser.add_argument("--name", help="in the fleet (default: the board's kind and id)")
    note = "if your signing key is lost: go on with another, which every board must then be given"
    parser.add_argument("--new-key", action="store_true", help=note)
    if wifi:
        note = "the network's name; its password is in BITGIST_WIFI_PASSWORD, or is asked for"
        parser.add_argument("--wifi", metavar="NAME", help=note)


def _add_broker(parser: Parser, required: bool) -> None:
    parser.add_argument("--broker", required=required, metavar="URL", help=_URL)
    note = "for mqtts: the certificate of the authority that signed the broker's"
    parser.add_argument("--ca", type=Path, metavar="FILE", help=note)
    note = "let the password cross the network unencrypted, by mqtt://"
    parser.add_argument("--allow-plain-password", action="store_true", help=note)


def _no_action(_: Arguments) -> Outcome:
    raise BitgistError("say what to do: collect, status, deploy, accept, export or forget")


def _collect(args: Arguments) -> Outcome:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a service is stopped
    try:
        return calls("_commands.fleet:collect", _show_collect)(args)
    finally:
        signal.signal(signal.SIGTERM, before)


def _show_collect(data: dict[str, Any], args: Arguments) -> Outcome:
    console.say(f"{data['path']} holds {data['samples']:,} windows; boards: {data['boards']:,}.")
    _show_dropped(data["dropped"])
    return Outcome(data, "bitgist fleet status" if data["boards"] else "bitgist flash --broker URL")


def _show_status(data: dict[str, Any], args: Arguments) -> Outcome:
    rows = [
        (
            board["name"],
            " ".join(board["concerns"]) or "ok",
            board["state"] or board["label"] or "",
            f"{board['samples']:,}",
            f"{len(board['alarms']):,}",
            board["last_seen"],
            "; ".join(board["reasons"]),
        )
        for board in data["boards"]
    ]
    console.table(("board", "concerns", "now", "windows", "alarms", "last seen", ""), rows)
    _show_dropped(data["dropped"])
    return Outcome(data, "bitgist report, for the same as a page")


def _show_deploy(data: dict[str, Any], args: Arguments) -> Outcome:
    rows = [(board["name"], board["result"], board["reason"]) for board in data["boards"]]
    console.table(("board", " and ".join(data["sent"]), ""), rows)
    counts = Counter(result for _, result, _ in rows)
    console.say(", ".join(f"{count:,} {result}" for result, count in counts.items()) + ".")
    # Somebody else's boards on the same broker are no failure, unless they were asked for.
    only_foreign = counts["foreign"] > (0 if args.names else len(rows) - 1)
    if counts["refused"] or counts["outdated"] or only_foreign:
        return Outcome(data, "mend what is named above, then run this again", ok=False)
    return Outcome(data, "bitgist fleet status")


def _show_accept(data: dict[str, Any], args: Arguments) -> Outcome:
    console.say(f"Healthy now: {', '.join(data['boards'][0]['states'])}.")
    return Outcome(data, "bitgist fleet status")


def _show_export(data: dict[str, Any], args: Arguments) -> Outcome:
    console.say(f"Sketches written to {args.output}: {len(data['boards']):,}.")
    return Outcome(data, f"bitgist cluster {args.output}")


def _show_forget(data: dict[str, Any], args: Arguments) -> Outcome:
    windows = sum(board["samples"] for board in data["boards"])
    console.say(f"Forgot {args.name} and {windows:,} windows. It returns if it is still running.")
    return Outcome(data, "bitgist fleet status")


def _show_dropped(dropped: dict[str, int]) -> None:
    if counts := [f"{count:,} {kind}" for kind, count in dropped.items() if count]:
        console.note(f"Messages dropped so far: {', '.join(counts)}.")
