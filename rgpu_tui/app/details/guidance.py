"""Hints for an idle progress line and for empty panes."""

from textual.content import Content

from rgpu_core import Crate, Failure
from rgpu_tui.app.content import join_text, render_hints
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.styles import BOLD, ERROR, KEY, MUTED, TextLike

_CREATE_HINTS = render_hints(("+", "create a shader"), ("r", "reload"))
_PROBLEM_HINTS = render_hints(("]", "show the problem"), ("r", "reload"))
_SHADER_DEFINITION = "A shader crate has a function with #[spirv(vertex)], #[spirv(fragment)] or #[spirv(compute(…))]."


def suggest_next_step(state: AppState) -> Content:
    crate = state.selection.crate
    if crate is None and state.scan.is_complete:
        has_error = any(member.error for member in state.scan.crates)
        return _render_prompt(("]", "to show the problems.") if has_error else ("+", "to create a shader."))
    if crate is None or state.crate_states[crate.path].is_pending:
        return Content()
    if state.variants.get_settings_failure(crate):
        return _render_prompt(("]", "to show the problems."))
    if (build := state.selected_build) and not state.results.is_stale(state.selection.row):
        if not all(module.linked.validated for module in build.modules):
            return _render_prompt(("b", "to optimize and validate. Installing spirv-tools requires confirmation."))
        return _render_prompt(("v", "or"), ("c", "to relink with another version or capability."))
    if any(check.status == "error" for check in state.doctor_checks):
        return _render_prompt(("b", "to build, or"), ("8", "to show the missing prerequisites."))
    status = state.toolchains.get(crate.path)
    suffix = " Installations require confirmation." if status and not status.is_ready else ""
    return _render_prompt(("b", f"to {_describe_build_command(state, crate)}.{suffix}"))


def _describe_build_command(state: AppState, crate: Crate) -> str:
    return "build the marked crates" if state.marked_crates else f"build {crate.name}"


def _render_prompt(*steps: tuple[str, str]) -> Content:
    return join_text(MUTED("Press"), *(join_text(" ", KEY(key), MUTED(f" {purpose}")) for key, purpose in steps))


def describe_empty_state(state: AppState) -> list[TextLike]:
    """Explain why the selected variant has no module."""
    crate = state.selection.crate
    if failure := state.scan.failure:
        return [BOLD("No Rust workspace could be read."), *_describe_failure(state, failure), _CREATE_HINTS]
    if state.scan.workspace is None:
        return [MUTED("Scanning the workspace…")]
    if crate is None and any(member.error for member in state.scan.crates):
        return [BOLD("No shader crate found, and some crates cannot be read."), "", _PROBLEM_HINTS]
    if crate is None:
        return [BOLD("No shader crate found."), "", MUTED(_SHADER_DEFINITION), "", _CREATE_HINTS]
    if failure := state.variants.get_settings_failure(crate):
        return [ERROR("✗ The settings are invalid."), *_describe_failure(state, failure), _PROBLEM_HINTS]
    if (build := state.selected_build) and not build.ok:
        return [ERROR("✗ This variant failed to build."), render_hints(("]", "show the problem"))]
    if state.crate_states[crate.path].is_pending:
        return [MUTED("…")]
    return [MUTED("Not built yet."), render_hints(("b", _describe_build_command(state, crate)))]


def describe_pending_inspection(state: AppState) -> list[TextLike]:
    """Explain why the selected variant has no size report or disassembly."""
    build = state.selected_build
    if build and build.assets and not build.modules:
        return [MUTED("The outputs are not SPIR-V and cannot be inspected.")]
    if state.inspection is None or build is None or not build.modules:
        return describe_empty_state(state)
    if failure := state.inspection.failure:
        return [ERROR(f"✗ {failure.message}"), MUTED(failure.hint or "")]
    return [MUTED("Computing the source map…")]


def _describe_failure(state: AppState, failure: Failure) -> list[TextLike]:
    return ["", state.shorten_paths(failure.message), MUTED(failure.hint or ""), ""]
