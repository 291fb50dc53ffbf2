"""The flags and output of `fleet`, and the flags with which a board is made to join one."""

from collections import Counter

from bitgist._cli import console
from bitgist._cli.flags import DISARM, number, path
from bitgist._cli.parser import Arguments, Data, Failure, Flag, command, flag, switch, together

_URL = "mqtts://USER@HOST:PORT or mqtt://HOST:PORT; the password is in BITGIST_BROKER_PASSWORD"
_NAME = flag("name", "the board's name or its id", metavar="NAME")
_PATIENCE = number("--seconds", "to wait for an answer (default: 30)", default=30)


def _broker(required: bool = False) -> Flag:
    return together(
        flag("--broker", _URL, required=required, metavar="URL"),
        path("--ca", "for mqtts: the certificate of the authority behind the broker's", "FILE"),
        switch("--allow-plain-password", "let the password cross the network unencrypted"),
    )


MEMBERSHIP = together(
    _broker(),
    flag("--name", "in the fleet (default: the board's kind and id)"),
    switch("--new-key", "replace a lost signing key; every board must then be given the new one"),
)


@command(
    "_commands.fleet:collect",
    "bitgist fleet collect --broker mqtt://192.168.1.20",
    _broker(required=True),
    number("--seconds", "stop after this long"),
)
def collect(data: Data, args: Arguments) -> str:
    """Store what boards publish, until stopped."""
    console.say(f"{data['path']} holds {data['samples']:,} windows; boards: {data['boards']:,}.")
    _show_dropped(data["dropped"])
    return "bitgist fleet status" if data["boards"] else "bitgist flash --broker URL"


@command(
    "_commands.fleet:status",
    "bitgist fleet status",
    switch("--thorough", "decode the sketch of every board that may have drifted, however slowly"),
)
def status(data: Data, args: Arguments) -> str:
    """List every board, the most worrying first."""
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
    return "bitgist report, for the same as a page"


@command(
    "_commands.fleet:deploy",
    "bitgist fleet deploy --broker mqtt://192.168.1.20 --name pump-3",
    _broker(required=True),
    flag(
        "--name", "only this board; repeat it for more", dest="names", action="append", default=[]
    ),
    flag("--only", "default: whichever the folder has", choices=("model", "centroids")),
    _PATIENCE,
    DISARM,
)
def deploy(data: Data, args: Arguments) -> str:
    """Send the folder's model or centroids to boards."""
    rows = [(board["name"], board["result"], board["reason"]) for board in data["boards"]]
    console.table(("board", " and ".join(data["sent"]), ""), rows)
    counts = Counter(result for _, result, _ in rows)
    console.say(", ".join(f"{count:,} {result}" for result, count in counts.items()) + ".")
    # Somebody else's boards on the same broker are no failure, unless they were asked for.
    only_foreign = counts["foreign"] > (0 if args.names else len(rows) - 1)
    if counts["refused"] or counts["outdated"] or only_foreign:
        return Failure("mend what is named above, then run this again")
    return "bitgist fleet status"


@command("_commands.fleet:accept", "bitgist fleet accept pump-3", _NAME, _broker(), _PATIENCE)
def accept(data: Data, args: Arguments) -> str:
    """Have a board take the state that has raised its alarm as healthy."""
    console.say(f"Healthy now: {', '.join(data['boards'][0]['states'])}.")
    return "bitgist fleet status"


@command(
    "_commands.fleet:export", "bitgist fleet export pumps/", path("output", "to fill", "FOLDER")
)
def export(data: Data, args: Arguments) -> str:
    """Write each board's sketch as a file."""
    console.say(f"Sketches written to {args.output}: {len(data['boards']):,}.")
    return f"bitgist cluster {args.output}"


@command("_commands.fleet:forget", "bitgist fleet forget pump-3", _NAME)
def forget(data: Data, args: Arguments) -> str:
    """Retire a board, and drop what was collected from it."""
    windows = sum(board["samples"] for board in data["boards"])
    console.say(f"Forgot {args.name} and {windows:,} windows. It returns if it is still running.")
    return "bitgist fleet status"


def _show_dropped(dropped: dict[str, int]) -> None:
    if counts := [f"{count:,} {kind}" for kind, count in dropped.items() if count]:
        console.note(f"Messages dropped so far: {', '.join(counts)}.")
