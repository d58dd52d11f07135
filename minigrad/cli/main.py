"""The entry point: finds the subcommand, and turns bad input into one line and exit status 2."""

from importlib import import_module
from typing import Any

import click

from minigrad.errors import InputError

COMMANDS = ["demo", "train", "sample", "predict", "eval", "check", "explain"]


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    """Imports only the subcommand that runs, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"minigrad.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def main(self, *args: Any, **options: Any) -> Any:
        """On Windows, Click would take a separator, a prefix or a question with ~, * or ? in it for a file's name."""
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # `minigrad sample | head`: Click ends quietly
        except InputError as error:
            raise BadInput(str(error)) from error
        except MemoryError as error:
            raise BadInput("there is not enough memory. Use a smaller file or a smaller model.") from error
        except OSError as error:
            raise BadInput(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="minigrad")
def main() -> None:
    """Train small recurrent networks, check backward passes, and see backprop through time."""
