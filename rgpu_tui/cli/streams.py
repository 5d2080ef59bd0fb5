"""The standard streams, which may be closed, be broken pipes, or have an encoding other than UTF-8."""

import errno
import io
import os
import sys

import click

_BROKEN_PIPE_ERRNOS = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)


def configure_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode, encoding="utf-8"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # On Windows a pipe uses the ANSI code page, and cargo ignores build script output that is not UTF-8.
    for stream in (sys.stdout, sys.stderr) if sys.platform == "win32" else ():
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def write_line(line: str | bytes, *, to_stdout: bool) -> bool:
    """Return False if the reader has closed the pipe, as `head` does. That is not a failure of the command."""
    try:
        click.echo(line, err=not to_stdout, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        # Otherwise, flushing the buffered output at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stdout if to_stdout else sys.stderr).fileno())
        if to_stdout and error.errno not in _BROKEN_PIPE_ERRNOS:
            raise OSError(error.errno, error.strerror, "stdout") from error
        return False
    return True
