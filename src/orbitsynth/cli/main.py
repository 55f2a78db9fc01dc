"""The entry points, which convert exceptions into messages and exit statuses."""

import io
import signal
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import NoReturn, cast

import click

from orbitsynth.cli.options import replace_control_characters
from orbitsynth.errors import OrbitsynthError

# The module of each command. There is also a gen-KIND command for each dataset kind.
COMMAND_MODULES = {
    **dict.fromkeys(("info", "log", "diff", "tag", "verify", "gc", "export"), "management"),
    **dict.fromkeys(("merge", "select", "view"), "management"),
    **dict.fromkeys(("validate", "report", "score", "predict", "sweep"), "validation"),
    **dict.fromkeys(("inspect", "screen", "pc", "install-blender"), "tools"),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from orbitsynth.pipeline.kinds import list_dataset_kinds

        # Scanning the installed packages for further kinds would add a quarter to the time of --help.
        kinds = list_dataset_kinds(include_installed=False)
        return [*(f"gen-{name}" for name in kinds), *COMMAND_MODULES]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name.startswith("gen-"):
            return _build_generator_command(cmd_name)
        if module := COMMAND_MODULES.get(cmd_name):
            return resolve_name(f"orbitsynth.cli.{module}:{cmd_name.replace('-', '_')}")
        return None


@click.group(cls=_LazyGroup)
@click.version_option(package_name="orbitsynth")
def orbitsynth() -> None:
    """Synthetic, labelled datasets for sensing objects in space.

    A DATASET is DIR (its newest version), DIR@v2, DIR@tag or an exported .h5 file.
    """


def main() -> NoReturn:
    """Run the orbitsynth command."""
    _run_command(orbitsynth, "orbitsynth")


def __getattr__(name: str) -> Callable[[], NoReturn]:
    """Provide gen_KIND, the entry point of the script gen-KIND, for every dataset kind."""
    if not name.startswith("gen_"):
        raise AttributeError(name)
    command_name = name.replace("_", "-", 1)
    return partial(_run_command, _build_generator_command(command_name), command_name)


def _build_generator_command(command_name: str) -> click.Command:
    from orbitsynth.cli.generation import build_generator_command

    return build_generator_command(command_name.removeprefix("gen-"))


def _run_command(command: click.Command, program_name: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.formatwarning = lambda text, *_, **__: replace_control_characters(f"warning: {text}\n")
    # A pipe on Windows, or the C locale, cannot encode most names.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        exit_status = command.main(
            prog_name=program_name,
            standalone_mode=False,
            help_option_names=["-h", "--help"],
            max_content_width=100,
        )
    except click.exceptions.NoArgsIsHelpError as error:
        _exit_with_message(error.format_message(), 2)
    except click.ClickException as error:
        _exit_with_message(f"error: {error.format_message()} See --help.", 2)
    except OrbitsynthError as error:
        _exit_with_message(f"error: {error}", error.exit_status)
    except MemoryError:
        _exit_with_message("error: there is not enough memory for this input", 2)
    except OSError as error:
        if not error.filename:
            raise
        _exit_with_message(f"error: cannot use {error.filename}: {error.strerror}", 2)
    except click.Abort:
        _exit_with_message("Stopped. Finished work is cached; the same command resumes.", 130)
    sys.exit(exit_status)


def _exit_with_message(message: str, exit_status: int) -> NoReturn:
    click.echo(replace_control_characters(message), err=True)
    sys.exit(exit_status)
