"""The command line."""

import io
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

import typer

from citycast.cli.commands import COMMANDS, citycast
from citycast.cli.repeats import Commands
from citycast.core.errors import CitycastError
from citycast.core.wording import interface


def _app(arguments: Sequence[str]) -> typer.Typer:
    """Only a command that is named gets its flags, so that the list of commands loads no settings."""
    plain: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}
    app = typer.Typer(cls=Commands, callback=citycast, no_args_is_help=True, **plain)
    for command in cast(Sequence[Callable[..., None]], COMMANDS):
        if "options" not in command.__annotations__:
            app.command()(command)
        elif command.__name__ in arguments:
            from citycast.cli.flags import with_flags

            app.command()(with_flags(command))
        else:
            app.command(command.__name__, help=command.__doc__)(lambda: None)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends in a message and status 1, never in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may not have every letter of an id
        sys.stdout.reconfigure(errors="backslashreplace")
    token = interface.set("shell")
    try:
        _app(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="citycast")
    except (CitycastError, OSError) as error:
        print(*getattr(error, "__notes__", ()), f"Error: {error}", sep="\n", file=sys.stderr)
        sys.exit(1)
    finally:
        interface.reset(token)
