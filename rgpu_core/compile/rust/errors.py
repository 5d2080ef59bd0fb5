"""Converts a failed cargo or rustc run into a `Failure` with a hint."""

import re
import signal
from collections.abc import Iterator, Sequence

from msgspec import structs

from rgpu_core.base.diagnostics import Diagnostic, Location, strip_color_escapes
from rgpu_core.base.errors import Failure, InputError, NotReadyError
from rgpu_core.base.processes import ProcessResult
from rgpu_core.compile.model import TARGET_SETTING, CfgUsage
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.toolchain.cargo_failure import create_cargo_error, extract_first_error
from rgpu_core.toolchain.dependency_pins import find_pin_violations
from rgpu_core.toolchain.lockfile import read_lockfile
lazy from rgpu_core.compile.explanations.explain import explain_errors
lazy from rgpu_core.compile.explanations.sources import UserSources

_ENVIRONMENT_ERROR = re.compile(
    r"linker `.*` not found|No space left|not enough space|Permission denied|Read-only file system"
    r"|failed to (download|fetch|clone|query)|unable to update (registry|http|ssh|git)|spurious network"
)
_RUSTC_ENVIRONMENT_ERROR = r"(?m)^.*(linker `.*` not found|No space left|not enough space).*$"
_INPUT_ERROR = re.compile(
    r"failed to (parse|load) manifest|could not (parse|load) (TOML|Cargo) configuration|no library targets"
    r"|(does not|not) (have|contain) (the|this|these) features?|none of the selected packages contains"
    r"|unexpected argument|believes it's in a workspace"
)
_HINTS_BY_PATTERN = (
    (
        r"can't find crate for `std`",
        'the GPU target has no `std`: add #![cfg_attr(target_arch = "spirv", no_std)] to the crate, and disable the '
        "default features of any dependency that requires it",
    ),
    (
        r"SIGSEGV|SIGBUS|overflowed its stack|STATUS_STACK_OVERFLOW",
        "the compiler may have overflowed its stack: retry with RUST_MIN_STACK=268435456",
    ),
    (r"SIGKILL|memory allocation of", "the compiler was killed, probably because it ran out of memory"),
)
_MAX_OUTPUT_LINES = 30
_SIGNAL_NAME_BY_RETURNCODE = {-number: number.name for number in signal.Signals} | {0xC00000FD: "STATUS_STACK_OVERFLOW"}


class CorruptBuildError(NotReadyError):
    """A file in the build directory is missing or corrupt. A clean rebuild repairs it."""


def diagnose_cargo_failure(
    request: CompileRequest, result: ProcessResult, diagnostics: Sequence[Diagnostic]
) -> Failure:
    """Raises `NotReadyError` or `InputError` if the cause is not the user's code."""
    result = structs.replace(result, stderr=re.sub(rb"(?m)^.*\r(?!\n)|\x1b\[K", b"", result.stderr))
    first_error, location = extract_first_error(result), Location(str(request.crate.manifest_path))
    if "custom build command" not in first_error:
        if _ENVIRONMENT_ERROR.search(first_error):
            raise create_cargo_error(f"cargo could not build the dependencies of {request.crate.name}", result)
        if _INPUT_ERROR.search(first_error):
            raise InputError(f"{location}: {first_error.removeprefix('error: ')}", location=location)
    return diagnose_rustc_failure(request, result.returncode, first_error, diagnostics)


def diagnose_rustc_failure(
    request: CompileRequest, returncode: int, output: str, diagnostics: Sequence[Diagnostic]
) -> Failure:
    """`output` is the text besides the diagnostics. Raises `NotReadyError` if the cause is not the user's code."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.level == "error"]
    signal_name = _SIGNAL_NAME_BY_RETURNCODE.get(returncode, "")
    report = _format_report(f"{output}\n{signal_name}", diagnostics)
    if environment_error := re.search(_RUSTC_ENVIRONMENT_ERROR, report):
        result = ProcessResult(returncode, b"", strip_color_escapes(environment_error[0]).strip().encode())
        raise create_cargo_error(f"could not compile {request.crate.name}", result)
    hint = next((hint for pattern, hint in _HINTS_BY_PATTERN if re.search(pattern, report)), None)
    failed_crate = next((error.crate for error in errors if error.crate), request.crate.name)
    message = f"could not compile {failed_crate}"
    if failed_crate != request.crate.name:
        message += f", a dependency of {request.crate.name}"
    if signal_name:
        message += f": the compiler was terminated by {signal_name}"
    sources = UserSources([request.crate.workspace_root])
    diagnostics = explain_errors(diagnostics, output, sources, request.crate.name)
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.level == "error"]
    if output.strip() and not errors:
        message += "\n" + "\n".join(output.strip().splitlines()[:_MAX_OUTPUT_LINES])
    pin_errors = list(_diagnose_pin_violations(request, errors)) if errors else []
    if pin_errors:
        hint = " or ".join(f"run `{fix.title}`" for error in pin_errors for fix in error.fixes)
        # The dependency can have hundreds of errors, which would obscure the fix.
        diagnostics = [error for error in diagnostics if error is errors[0] or error.crate != failed_crate]
    return Failure(message, hint, diagnostics=(*diagnostics, *pin_errors))


def is_environment_failure(returncode: int, output: str, diagnostics: Sequence[Diagnostic]) -> bool:
    """Return whether rustc was terminated by a signal, or lacked disk space or a linker."""
    return returncode < 0 or bool(
        returncode and re.search(_RUSTC_ENVIRONMENT_ERROR, _format_report(output, diagnostics))
    )


def _format_report(output: str, diagnostics: Sequence[Diagnostic]) -> str:
    """An error without a location has its cause in the notes."""
    errors = (diagnostic for diagnostic in diagnostics if diagnostic.level == "error")
    return "\n".join([output, *(error.message if error.location else str(error) for error in errors)])


def find_target_dependent_errors(diagnostics: Sequence[Diagnostic]) -> Iterator[CfgUsage]:
    """The default target rejects `SeqCst`, and a target with another memory model accepts it."""
    for diagnostic in diagnostics:
        if "SeqCst` on Vulkan memory model" in diagnostic.message:
            yield CfgUsage(TARGET_SETTING, diagnostic.crate or "", diagnostic.location or Location(""))


def _diagnose_pin_violations(request: CompileRequest, errors: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
    """Report a dependency that is newer than its pin only if an error is located in it or in spirv-std."""
    lockfile = read_lockfile(request.crate)
    for violation in find_pin_violations(request.crate, lockfile, request.compiler.release):
        if any(error.crate in (violation.name, "spirv-std") for error in errors):
            message = f"{violation.name} {violation.locked_version} is too new for spirv-std {request.compiler.source}"
            location, fixes = Location(str(lockfile.path)), (violation.create_fix(request.crate),)
            yield Diagnostic(level="error", message=message, location=location, fixes=fixes, crate=request.crate.name)
