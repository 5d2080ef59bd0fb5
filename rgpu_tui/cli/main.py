"""The entry point, which maps exceptions to messages and exit codes.

Slow imports are lazy, so that they run inside `main` and ctrl+c during them prints no traceback.
"""

import atexit
import contextlib
import gc
import os
import signal
import sys
from typing import NoReturn

lazy import click

lazy from rgpu_core import CancelledError, InputError, NotReadyError, RgpuError, convert_os_error
lazy from rgpu_tui.cli.root import run_root_command
lazy from rgpu_tui.cli.session import CliSession
lazy from rgpu_tui.cli.streams import configure_streams

_GC_ALLOCATION_THRESHOLD = 50_000
_EXIT_INTERRUPTED = 130


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8":
        # cargo, rustc and manifests use UTF-8 paths in every locale, and Python selects its encoding at startup.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # A SPIR-V module is many small acyclic tuples, so frequent collections free nothing.
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    # Registered first, so that it runs after every other exit handler. It reads the status that is assigned below.
    atexit.register(lambda: _exit_without_teardown(exit_code))
    exit_code = 1
    for name in ("SIGTERM", "SIGHUP"):
        # `nohup` sets SIGHUP to SIG_IGN.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        configure_streams()
        exit_code = run_cli(sys.argv[1:])
    except KeyboardInterrupt:
        exit_code = _EXIT_INTERRUPTED
    except SystemExit as request:
        exit_code = request.code if isinstance(request.code, int) else int(request.code is not None)
        raise
    sys.exit(exit_code)


def _exit_without_teardown(exit_code: int) -> None:
    """Unloading the modules takes 5% of a no-op build."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(exit_code)


def run_cli(arguments: list[str]) -> int:
    """Run the command line `arguments` and return the exit code."""
    session = CliSession(as_json="--json" in arguments)
    try:
        # If click reads sys.argv itself, it expands entry point globs as file globs on Windows.
        return run_root_command.main(arguments, "rgpu-tui", obj=session, standalone_mode=False) or 0
    except click.UsageError as usage_error:
        command = usage_error.ctx.command_path if usage_error.ctx else "rgpu-tui"
        is_misplaced = isinstance(usage_error, click.NoSuchOption) and usage_error.option_name == "-C"
        hint = "-C must precede the command" if is_misplaced else f"see `{command} --help`"
        error: RgpuError = InputError(usage_error.format_message(), hint=hint)
    except KeyboardInterrupt, click.Abort:
        error = CancelledError()
    except (RgpuError, OSError, UnicodeEncodeError) as expected_error:
        error = convert_os_error(expected_error)
    except MemoryError:
        error = NotReadyError("out of memory")
    except RuntimeError as runtime_error:
        if str(runtime_error) != "can't start new thread":
            raise
        error = NotReadyError("cannot start a thread: the memory or process limit is reached")
    session.report_failure(error.failure)
    exit_codes = {InputError: 2, NotReadyError: 3, CancelledError: _EXIT_INTERRUPTED}
    return next((code for error_type, code in exit_codes.items() if isinstance(error, error_type)), 1)
