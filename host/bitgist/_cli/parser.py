"""Command: a command's flags, its function and its output, and the parser that is made of them."""

import argparse
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._commands.session import Session


class Arguments(argparse.Namespace):
    session: "Session"  # once the command has run


Data = dict[str, Any]  # a command's JSON
Flag = Callable[[Any], object]  # adds itself to a parser, or to a group of one
Show = Callable[[Any, Arguments], str]  # prints a result, and returns the step to take next


class Failure(str):
    """The next step after a result that is a failure, so that the exit status is 1."""


class Command(NamedTuple):
    function: str  # as `Session.run` names it
    show: Show
    examples: Sequence[str] = ()
    flags: Sequence[Flag] = ()

    def run(self, args: Arguments) -> tuple[Any, str]:
        """Run the function, show its result, and return that with the next step."""
        from bitgist._cli.terminal import session_of  # which is heavy

        with closing(session_of(args)) as session:
            result = session.run(self.function, vars(args))
            args.session = session
            return result, self.show(result, args)


def command(function: str, *parts: str | Flag) -> Callable[[Show], Command]:
    """Declare a command by its examples and flags. What shows it gives its name and summary."""
    examples = [part for part in parts if isinstance(part, str)]
    flags = [part for part in parts if callable(part)]
    return lambda show: Command(function, show, examples, flags)


def flag(name: str, help: str, **options: Any) -> Flag:
    return lambda parser: parser.add_argument(name, help=help, **options)


def switch(name: str, help: str) -> Flag:
    return flag(name, help, action="store_true")


def instead(name: str, help: str, function: str, show: Show) -> Flag:
    """A switch that runs another function in place of the command's own."""
    return flag(name, help, dest="command", action="store_const", const=Command(function, show))


def defaults(**values: object) -> Flag:
    return lambda parser: parser.set_defaults(**values)


def together(*flags: Flag) -> Flag:
    return lambda parser: [add(parser) for add in flags]


def group(title: str, *flags: Flag) -> Flag:
    return lambda parser: together(*flags)(parser.add_argument_group(title))


def one_of(*flags: Flag) -> Flag:
    return lambda parser: together(*flags)(parser.add_mutually_exclusive_group())


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviated flag would stop working once a later flag shares its start.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options
        )
        # Suppressed defaults let these flags stand before or after the command's name.
        add = partial(self.add_argument, default=argparse.SUPPRESS)
        add("-C", dest="folder", metavar="DIR", type=Path, help="the working folder (default: .)")
        add("--json", action="store_true", help="print the result as JSON")
        add("-v", "--verbose", action="store_true", help="log the traffic with the board")

    def error(self, message: str) -> NoReturn:
        raise BitgistError(f"{message}; see `{self.prog} --help`")

    def add_commands(self, *modules: ModuleType, required: bool = False) -> None:
        """Add the commands of these modules, in the order in which they stand there."""
        shown = None if required else "COMMAND"  # with None, an error lists the commands
        self._commands = self.add_subparsers(title="commands", metavar=shown, required=required)
        for each in (value for module in modules for value in vars(module).values()):
            if isinstance(each, Command):
                name = each.show.__name__.removesuffix("_")
                parser = self.add_command(name, each.show.__doc__, each.examples)
                together(*each.flags, defaults(command=each))(parser)

    def add_command(self, name: str, summary: str | None, examples: Sequence[str]) -> "Parser":
        epilog = "\n  ".join(["example:", *examples])
        return self._commands.add_parser(name, help=summary, description=summary, epilog=epilog)
