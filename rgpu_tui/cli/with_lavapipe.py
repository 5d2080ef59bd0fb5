import os
import signal
import subprocess
import sys
import sysconfig

import click

from rgpu_core import InputError, get_lavapipe_environment, resolve_command
from rgpu_tui.cli.session import CliSession, add_common_options


@click.command("with-lavapipe", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@add_common_options
def run_with_lavapipe(session: CliSession, command: tuple[str, ...]) -> None:
    """Run a program with lavapipe, a software Vulkan driver, as its only device.

    \b
    Example:
      rgpu-tui with-lavapipe cargo run
    """
    if not command[0]:
        raise InputError("the command is empty")
    env = os.environ | get_lavapipe_environment(session.create_job())
    # A host's build script looks up `rgpu-tui` on PATH.
    env["PATH"] = os.pathsep.join([*os.get_exec_path(env), sysconfig.get_path("scripts")])
    if session.toolchain:
        env["RGPU_TOOLCHAIN"] = session.toolchain
    try:
        if sys.platform == "win32":
            sys.exit(subprocess.call(resolve_command(command, env), env=env))
        # exec passes the terminal, the signals and the exit code to the program unchanged.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvpe(command[0], command, env)
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
