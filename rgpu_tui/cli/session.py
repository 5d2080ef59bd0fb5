"""The state and options that all commands share."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import click

from rgpu_core import Failure, InputError, Installation, Job, read_context
from rgpu_tui.cli.console import Console
from rgpu_tui.formatting import escape_control_characters
lazy from rgpu_core import Workbench
lazy from rgpu_core.schema.diagnostics import create_failure_document
lazy from rgpu_core.schema.document import Document, encode_documents
lazy from rgpu_tui.app.application import WorkbenchApp

type CommandFunction = Callable[..., None]

_LOCKED, _OFFLINE = {"RGPU_LOCKED": "1"}, {"CARGO_NET_OFFLINE": "true"}


class CliSession:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.json_indent: int | None = 2
        self.assume_yes = False
        self.toolchain: str | None = None
        self.console = Console()
        self._partial_documents: list[Document] = []

    @property
    def is_interactive(self) -> bool:
        return not self.as_json and sys.stdin.isatty() and sys.stdout.isatty()

    def create_job(self, *, assume_yes: bool = False) -> Job:
        consent = assume_yes or self.assume_yes or self._confirm_installation
        return Job(self.console.handle_event, consent, context=read_context(self.toolchain))

    def create_workbench(self, directory: Path | None = None) -> Workbench:
        return Workbench(directory or Path.cwd(), toolchain=self.toolchain)

    def open_app(self, directory: Path, *, build_on_start: bool = False) -> None:
        if not self.is_interactive:
            raise InputError("the app requires a terminal", hint="`rgpu-tui build` and `rgpu-tui scan` do not")
        app = WorkbenchApp(directory, toolchain=self.toolchain, consent=self.assume_yes, build_on_start=build_on_start)
        app.run_in_terminal()

    def print_result(
        self, create_document: Callable[[], Document], lines: Iterable[str] = (), *, is_partial: bool = False
    ) -> None:
        """Print the JSON document or `lines` to stdout. The caller must escape untrusted text in `lines`.

        If `is_partial`, the command is about to fail, and `report_failure` prints the document with the error.
        """
        self.console.clear_status()
        if not self.as_json:
            if text := "\n".join(lines):
                self.console.print_line(text, to_stdout=True)
        elif is_partial:
            self._partial_documents.append(create_document())
        else:
            self._print_json(create_document())

    def report_failure(self, failure: Failure) -> None:
        self.console.print_failure(failure)
        if self.as_json:
            # An unwritable stdout must not replace the exit code of the failure.
            with contextlib.suppress(OSError):
                self._print_json(create_failure_document(failure), *self._partial_documents)
            self._partial_documents.clear()

    def confirm_action(self, description: str, question: str, *, default: bool) -> bool:
        self.console.suspend_status()
        self.console.print_line(escape_control_characters(description))
        return self.assume_yes or click.confirm(question, default=default, err=True)

    def _confirm_installation(self, installation: Installation) -> bool:
        description = f"{installation.what} is not installed. {installation.detail}"
        has_terminal = sys.stdin.isatty() and sys.stderr.isatty()
        return has_terminal and self.confirm_action(description, "Install it?", default=True)

    def _print_json(self, *documents: Document) -> None:
        self.console.print_line(encode_documents(*documents, indent=self.json_indent), to_stdout=True)


@contextlib.contextmanager
def _override_environment(variables: dict[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous_values)


def _create_variable_flag(
    name: str, variables: dict[str, str], help_text: str
) -> Callable[[CommandFunction], CommandFunction]:
    """The flag sets `variables`, so that it also applies to cargo and to nested builds."""

    def set_variables(context: click.Context, parameter: click.Parameter, is_set: bool) -> None:
        if is_set:
            context.find_root().with_resource(_override_environment(variables))

    return click.option(name, is_flag=True, expose_value=False, callback=set_variables, help=help_text)


def add_common_options(command: CommandFunction) -> CommandFunction:
    """Add the options that may precede or follow the command name, and pass the session as the first argument."""

    @click.option("--toolchain", metavar="NAME", help="A rustup toolchain or a sysroot [env: RGPU_TOOLCHAIN].")
    @click.option("--yes", "-y", is_flag=True, help="Install toolchains and tools without prompting.")
    @_create_variable_flag("--locked", _LOCKED, "Fail if Cargo.lock is missing or out of date [env: RGPU_LOCKED].")
    @_create_variable_flag("--offline", _OFFLINE, "Do not use the network [env: CARGO_NET_OFFLINE].")
    @_create_variable_flag("--frozen", _LOCKED | _OFFLINE, "Both --locked and --offline.")
    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document; progress goes to stderr.")
    @click.option("--verbose", "-v", is_flag=True, help="Print the log, including every executed command.")
    @click.pass_obj
    @functools.wraps(command)
    def invoke_command(
        session: CliSession, /, toolchain: str | None, yes: bool, as_json: bool, verbose: bool, **options: object
    ) -> None:
        session.toolchain = toolchain or session.toolchain
        session.assume_yes |= yes
        session.as_json |= as_json
        session.console.verbose |= verbose
        command(session, **options)

    return invoke_command
