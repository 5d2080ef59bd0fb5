"""Summarizes the errors inside a registry or git package, where one cause can produce thousands."""

from collections import Counter, defaultdict

from msgspec import structs

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import Failure
from rgpu_core.base.job import Job
from rgpu_core.toolchain.lockfile import Lockfile

_MAX_LISTED_KINDS = 3


def summarize_dependency_errors(failure: Failure, lockfile: Lockfile, job: Job) -> Failure:
    """Keep the first error of each such package. The others are counted in a note, and written to the log."""
    errors_by_package: defaultdict[str, list[Diagnostic]] = defaultdict(list)
    for diagnostic in failure.diagnostics:
        packages = lockfile.find_packages(diagnostic.crate or "")
        if diagnostic.level == "error" and packages and all(package.source for package in packages):
            errors_by_package[packages[0].name].append(diagnostic)
    omitted_by_package = {name: errors[1:] for name, errors in errors_by_package.items()}
    omitted_errors = {error: None for errors in omitted_by_package.values() for error in errors}
    if omitted_errors:
        job.log("\n".join(f"{error.location or error.crate}: error: {error.message}" for error in omitted_errors))
    notes = (_create_summary(name, errors) for name, errors in omitted_by_package.items() if errors)
    retained_diagnostics = (diagnostic for diagnostic in failure.diagnostics if diagnostic not in omitted_errors)
    return structs.replace(failure, diagnostics=(*retained_diagnostics, *notes))


def _create_summary(package: str, errors: list[Diagnostic]) -> Diagnostic:
    messages = {error.code or error.message: error.message.partition("\n")[0] for error in reversed(errors)}
    counts = Counter(error.code or error.message for error in errors).most_common(_MAX_LISTED_KINDS)
    kinds = "".join(f"\n  {count} like: {messages[kind]}" for kind, count in counts)
    message = f"{len(errors)} more errors in the dependency {package}, which the log (-v) lists{kinds}"
    return Diagnostic(level="note", message=message, crate=package)
