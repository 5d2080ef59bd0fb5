"""The options that select crates and override settings. The latter are generated from `SETTING_KEYS`."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from rgpu_core import SETTING_KEYS, InputError, Overrides
from rgpu_tui.cli.session import CliSession, CommandFunction
lazy from rgpu_core import Workbench

type Decorator = Callable[[CommandFunction], CommandFunction]


def validate_output_path(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    if path in ("-", ""):
        raise click.BadParameter("expected a path; modules cannot be written to stdout")
    return path


def _combine_options(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda function, option: option(function), reversed(options), command)


def _create_setting_option(name: str) -> Decorator:
    key = SETTING_KEYS[name]
    flag = key.flag
    assert flag
    attributes: dict[str, Any] = {"help": flag.help or key.description, "hidden": key.scope == "cargo-gpu"}
    if flag.accepts_value:
        attributes |= {"type": bool, "is_flag": False, "flag_value": True}
    elif key.value_type is bool:
        attributes |= {"is_flag": True, "flag_value": not key.default, "default": None}
    else:
        attributes |= {
            "type": int if key.value_type is int else str,
            "multiple": key.value_type is tuple,
            "metavar": flag.metavar,
            "callback": validate_output_path if name == "output-dir" else None,
            "shell_complete": lambda _context, _parameter, prefix: [
                choice for choice in flag.choices if choice.startswith(prefix)
            ],
        }
    return click.option(*flag.names, name.replace("-", "_"), **attributes)


def _create_setting_options(*scopes: str) -> Decorator:
    names = (name for name, key in SETTING_KEYS.items() if key.flag and key.scope in scopes)
    return _combine_options(*map(_create_setting_option, names))


package_option = click.option(
    "--package", "-p", "packages", multiple=True, metavar="CRATE", help="A crate. Default: every shader crate."
)
gpu_option = _create_setting_option("gpus")
link_options = _create_setting_options("link")
output_options = _create_setting_options("crate", "check")

# These hidden options let a cargo-gpu command line work with only the program name changed.
cargo_gpu_install_options = _combine_options(
    _create_setting_options("cargo-gpu"),
    click.option("--shader-crate", hidden=True, type=click.Path(exists=True, file_okay=False, path_type=Path)),
    click.option("--auto-install-rust-toolchain", hidden=True, is_flag=True),
    # Ignored: the backend's build directory is never kept, and Cargo.lock is never rewritten.
    click.option("--no-clear-target", hidden=True, is_flag=True, expose_value=False),
    click.option("--force-overwrite-lockfiles-v4-to-v3", hidden=True, is_flag=True, expose_value=False),
)
# Ignored: cargo-gpu's `check` and `clippy` accept these.
cargo_gpu_output_options = _combine_options(
    click.option("--output-dir", "-o", hidden=True, expose_value=False),
    click.option("--manifest-file", "-m", hidden=True, expose_value=False),
)

workspace_options = _combine_options(
    package_option,
    click.option("--variant", "variants", multiple=True, metavar="NAME", help="A configured variant. Default: all."),
    _create_setting_options("link", "compile"),
    cargo_gpu_install_options,
)


def pop_workspace_selection(
    session: CliSession, options: dict[str, Any]
) -> tuple[Workbench, tuple[str, ...], tuple[str, ...]]:
    """Remove the selection options from `options`, and return the workbench, the crates and the variants."""
    session.assume_yes |= options.pop("auto_install_rust_toolchain", False)
    directory, crates = options.pop("shader_crate", None), options.pop("packages")
    if directory and not crates:
        crates = (str(directory.resolve()),)
    return session.create_workbench(directory), crates, options.pop("variants", ())


def create_overrides(options: dict[str, Any]) -> Overrides:
    """Validate `options` here, so that an error names the flag instead of the setting."""
    fields = {name: value for name, value in options.items() if value not in ((), None)}
    for name, value in fields.items():
        key = SETTING_KEYS[name.replace("_", "-")]
        try:
            key.parse(value)
        except InputError as error:
            raise InputError(f"{key.flag and key.flag.names[0]}: {error.message}", hint=error.hint) from None
    return Overrides(**fields)
