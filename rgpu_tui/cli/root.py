import importlib
import os
from pathlib import Path

import click

from rgpu_core import InputError, __version__, suggest_name
from rgpu_tui.cli.session import CliSession, add_common_options

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_DIRECTORY_HELP = "Run as if started in DIR."
_COMMAND_NAMES = (
    "demo new scan build check clippy link inspect diff stats run test verify install doctor cache capabilities "
    "with-lavapipe"
)
COMMAND_MODULES = {name: name.replace("-", "_") for name in _COMMAND_NAMES.split()} | {"clippy": "check"}


class LazyGroup(click.Group):
    """Imports only the module of the requested command, because imports dominate the time of a no-op build."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_MODULES:
            return None
        module = importlib.import_module(f"rgpu_tui.cli.{COMMAND_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"run_{cmd_name.replace('-', '_')}")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in COMMAND_MODULES and not ctx.resilient_parsing:
            hint = suggest_name(name, COMMAND_MODULES) or "see `rgpu-tui --help`"
            if name and Path(name).is_dir():
                hint = f"`rgpu-tui -C {name}` opens the app in that directory"
            raise InputError(f"unknown command `{name}`", hint=hint)
        return super().resolve_command(ctx, args)


def _change_directory(context: click.Context, parameter: click.Parameter, directory: Path | None) -> None:
    if directory is not None:
        os.chdir(directory)


@click.group(cls=LazyGroup, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C", metavar="DIR", type=_DIRECTORY, callback=_change_directory, expose_value=False, help=_DIRECTORY_HELP
)
@click.version_option(__version__, "-V", "--version", message="rgpu-tui %(version)s")
@add_common_options
def run_root_command(session: CliSession) -> None:
    """The terminal workbench for rust-gpu. Without a command, opens the app on the current directory's workspace.

    \b
    Examples:
      rgpu-tui demo                      open a demo; Rust is not required
      rgpu-tui                           open the app
      rgpu-tui build --capability auto   build every shader crate
      rgpu-tui inspect shader.spv        show a module's requirements
    """
    if click.get_current_context().invoked_subcommand is None:
        session.open_app(Path.cwd())
