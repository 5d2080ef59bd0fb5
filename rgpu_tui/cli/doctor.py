import sys
import textwrap
from collections.abc import Iterator, Sequence

import click

from rgpu_core import DoctorCheck, DoctorFix, NotReadyError
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.formatting import escape_control_characters, escape_line, format_count, format_truncated_list
lazy from rgpu_core.schema.toolchain import create_doctor_document

_STATUS_STYLES = frozendict(ok=("✓", "green"), warning=("!", "yellow"), error=("✗", "red"))
_MAX_CRATE_NAMES = 3


@click.command("doctor")
@click.option("--fix", is_flag=True, help="Prompt to apply each fix. With --yes, apply the fixes for errors.")
@add_common_options
def run_doctor(session: CliSession, fix: bool) -> None:
    """Check the toolchain, the tools and Cargo.lock, and suggest fixes. Exits with code 3 if a check fails.

    \b
    Examples:
      rgpu-tui doctor
      rgpu-tui doctor --fix
    """
    workbench = session.create_workbench()
    checks = workbench.diagnose_setup(session.create_job())
    offered_fixes: set[DoctorFix | None] = {None}
    # Applying a fix can reveal another failure, so the checks run again after every fix.
    while fix and (check := next((check for check in checks if check.remedy not in offered_fixes), None)):
        assert check.remedy
        offered_fixes.add(check.remedy)
        if _confirm_fix(session, check, check.remedy):
            workbench.apply_doctor_fix(check.remedy, session.create_job(assume_yes=True))
            checks = workbench.diagnose_setup(session.create_job())
    errors = [check for check in checks if check.status == "error"]
    session.print_result(lambda: create_doctor_document(checks), _format_checks(checks), is_partial=bool(errors))
    if errors:
        can_fix = not fix and any(check.remedy for check in errors)
        hint = "`rgpu-tui doctor --fix` shows each fix and prompts before applying it" if can_fix else None
        raise NotReadyError(f"{format_count(len(errors), 'check')} failed", hint=hint)


def _confirm_fix(session: CliSession, check: DoctorCheck, fix: DoctorFix) -> bool:
    is_error = check.status == "error"
    is_offered = is_error if session.assume_yes else sys.stdin.isatty()
    description = f"{check.name}: {check.summary}\n  {fix.title}. {fix.detail}"
    return is_offered and session.confirm_action(description, "Apply it?", default=is_error)


def _format_checks(checks: Sequence[DoctorCheck]) -> Iterator[str]:
    width = max(len(check.name) for check in checks)
    crate_count = len({name for check in checks for name in check.crates})
    for check in checks:
        symbol, color = _STATUS_STYLES[check.status]
        summary = f"{check.name:{width}}  {check.summary}"
        if 0 < len(check.crates) < crate_count:
            summary += f" ({format_truncated_list(check.crates, _MAX_CRATE_NAMES)})"
        yield f"{click.style(symbol, fg=color)} {escape_line(summary)}"
        location = f"--> {check.location}" if check.location and check.location.line else None
        fix = f"fix: {check.remedy.title}. {check.remedy.detail}" if check.remedy else None
        advice = check.advice and f"{'or' if fix else 'fix'}: {check.advice}"
        for text in filter(None, (location, check.cause, fix, advice)):
            yield textwrap.indent(escape_control_characters(text), " " * (width + 4))
