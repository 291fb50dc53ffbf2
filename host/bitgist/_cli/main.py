"""The `bitgist` program: parses, runs one command, and turns any failure into one message."""

import io
import json
import os
import re
import sys
from pathlib import Path

from bitgist._cli import console, files, fleet, hardware, machines, models, takes
from bitgist._cli.flags import Arguments, Commands, Parser
from bitgist._errors import BitgistError

# In the order of the workflow, which is the order of --help.
_GROUPS = (
    hardware.add_demo,
    hardware.add_boards,
    hardware.add_flash,
    hardware.add_doctor,
    hardware.add_ui,
    takes.add_calibrate,
    takes.add_record,
    takes.add_import,
    takes.add_takes,
    models.add_train,
    models.add_evaluate,
    models.add_tune,
    models.add_deploy,
    machines.add_sketch,
    machines.add_merge,
    machines.add_cluster,
    machines.add_learn,
    machines.add_drift,
    machines.add_alarms,
    machines.add_accept,
    machines.add_states,
    fleet.add_fleet,
    files.add_report,
    files.add_inspect,
    hardware.add_virtual,
)

_WORKFLOW = """examples:
  bitgist demo                     the whole workflow, with no board
  bitgist flash --sensor mpu6050   blank board to running firmware
  bitgist ui                       all that follows, on a live page
  bitgist record idle wave shake   or: bitgist import data/
  bitgist train
  bitgist deploy --watch"""


def build_parser() -> Parser:
    parser = Parser(
        prog="bitgist",
        description="Teach a MicroPython board from one bit per measurement.",
        epilog=_WORKFLOW,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = Commands(parser)
    for add in _GROUPS:
        add(commands)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    console.json_mode = "--json" in argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any label prints in any locale
    try:
        return _run(argv)
    except BitgistError as error:
        return _fail(str(error))
    except BrokenPipeError:
        # The reader has had enough. Keep the interpreter's last flush from complaining.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}; check the path and its permissions")
    except MemoryError:
        return _fail("out of memory; close other programs, or work on fewer or shorter recordings")
    except KeyboardInterrupt:
        _fail("interrupted; what was done is kept, so run the command again to go on")
        return 130


def parse(argv: list[str]) -> Arguments:
    return build_parser().parse_args(
        argv, Arguments(folder=Path(), json=False, verbose=False, handler=None)
    )


def _run(argv: list[str]) -> int:
    args = parse(argv)
    if args.version:
        from importlib.metadata import version

        print(f"bitgist {version('bitgist')}")
        return 0
    if args.handler is None:
        build_parser().print_help()
        return 0
    if args.verbose:
        import logging

        logging.basicConfig(format="%(relativeCreated)6d ms  %(message)s")
        logging.getLogger("bitgist").setLevel(logging.DEBUG)
    outcome = args.handler(args)
    if args.json and outcome.data is not None:
        print(json.dumps(outcome.data, allow_nan=False), flush=True)
    console.note(f"Next: {outcome.next_step}")
    return 0 if outcome.ok else 1


def _fail(message: str) -> int:
    message = re.sub(r"(://[^\s:/@]*:)\S*@", r"\1***@", message)  # a password in a quoted URL
    console.note(f"error: {message}")
    if console.json_mode:
        print(json.dumps({"error": message}))
    return 1
