"""The `bitgist` program: parses, runs one command, and turns any failure into one message."""

import io
import json
import os
import re
import shlex
import signal
import sys
import threading
from pathlib import Path

from bitgist._cli import console, files, fleet, hardware, machines, models, takes
from bitgist._cli.parser import Arguments, Data, Failure, Parser
from bitgist._errors import BitgistError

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
    parser.add_commands(hardware, takes, models, machines, files)
    summary = "Collect from, judge and update boards through an MQTT broker."
    parser.add_command("fleet", summary, fleet.collect.examples).add_commands(fleet, required=True)
    parser.set_defaults(command=None, port=None, disarm=False, step=_step)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    console.json_mode = "--json" in argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any label prints in any locale
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as a service is stopped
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
    return build_parser().parse_args(argv, Arguments(folder=Path(), json=False, verbose=False))


def _run(argv: list[str]) -> int:
    args = parse(argv)
    if args.version:
        from importlib.metadata import version

        print(f"bitgist {version('bitgist')}")
        return 0
    if args.command is None:
        build_parser().print_help()
        return 0
    if args.verbose:
        import logging

        logging.basicConfig(format="%(relativeCreated)6d ms  %(message)s")
        logging.getLogger("bitgist").setLevel(logging.DEBUG)
    result, step = args.command.run(args)
    if args.json and isinstance(result, dict):  # anything else has streamed its lines
        print(json.dumps(result, allow_nan=False), flush=True)
    console.note(f"Next: {step}")
    return int(isinstance(step, Failure))


def _step(why: str, line: str) -> Data:
    """Run one command of the demo as a user would, and return its JSON."""
    console.say(f"\n# {why}\n$ bitgist {line}")
    args = parse(shlex.split(line))
    with console.chatter_hidden():
        result, _ = args.command.run(args)
    return result if isinstance(result, dict) else {}


def _fail(message: str) -> int:
    message = re.sub(r"(://[^\s:/@]*:)\S*@", r"\1***@", message)  # a password in a quoted URL
    console.note(f"error: {message}")
    if console.json_mode:
        print(json.dumps({"error": message}))
    return 1
