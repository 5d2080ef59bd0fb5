"""Runs spirv-val, and spirv-opt with the same passes and options as rust-gpu."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.link.config import LinkConfig
from rgpu_core.link.passes.prune import prune_module
from rgpu_core.spirv.grammar import ExecutionModel, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.toolchain.model import SpirvTools
lazy from rgpu_core.base.processes import ProcessResult
lazy from rgpu_core.link.polyfill.optimizer_passes import LINEAR_PASSES, requires_linear_passes

# spirv-opt validates its input but has no flag for this option. spirv-val still checks the layout of the output.
_FLAG_SUBSTITUTES = frozendict({"uniform-buffer-standard-layout": "skip-block-layout"})
# Accepts images and pointers in variables and phis, which rust-gpu emits for a struct that holds an `&Image`, and which
# spirv-opt removes. The output is validated without it.
LEGALIZATION_OPTION = "before-hlsl-legalization"


class ValidationFailure(Struct, frozen=True):
    message: str
    # The invalid instruction, if spirv-val identifies it.
    instruction: Instruction | None


def validate_module(module: Module, config: LinkConfig, tools: SpirvTools, job: Job) -> ValidationFailure | None:
    parts: Iterable[Module] = (module,)
    if requires_split_validation(module):
        reachability = Reachability(ModuleIndex(module))
        entry_points = reachability.index.entry_points
        parts = (prune_module(reachability, [entry_point], keep_interface=True) for entry_point in entry_points)
    return next(filter(None, (_run_validator(part, config, tools, job) for part in parts)), None)


def requires_split_validation(module: Module) -> bool:
    """The spirv-val versions that rust-gpu uses require a mesh shader's execution modes on every entry point."""
    header = takewhile(lambda instruction: instruction[0] != Op.Function, module.instructions)
    models = [model for _, model, *_ in filter_by_opcode(header, Op.EntryPoint)]
    return ExecutionModel.MeshEXT in models and len(models) > 1


def _run_validator(module: Module, config: LinkConfig, tools: SpirvTools, job: Job) -> ValidationFailure | None:
    flags = [f"--{name}" for name in config.options.validator]
    result = job.run([tools.val, "--target-env", config.target_env, *flags, "-"], stdin=module.to_bytes())
    if result.ok:
        return None
    report = re.search(r"^error: line (?P<line>\d+): (?P<message>.*)", result.stderr_text, re.MULTILINE | re.DOTALL)
    if report is None:
        tool_output = result.stderr_text.strip() or "no output"
        raise NotReadyError(f"{tools.val} ended with {result.exit_description} and no validation result: {tool_output}")
    position = int(report["line"]) - 1
    instruction = module.instructions[position] if 0 <= position < len(module.instructions) else None
    return ValidationFailure(report["message"].strip(), instruction)


def run_optimizer(
    module: Module, config: LinkConfig, tools: SpirvTools, job: Job, *, validate_input: bool
) -> ProcessResult:
    flags = [f"--{_FLAG_SUBSTITUTES.get(name, name)}" for name in config.options.validator]
    if config.options.preserve_bindings:
        flags.append("--preserve-bindings")
    if config.policy.preserve_interface:
        flags.append("--preserve-interface")
    if config.policy.trust_input:
        flags.append(f"--{LEGALIZATION_OPTION}")
    if not validate_input:
        flags.append("--skip-validation")
    if config.options.polyfills and requires_linear_passes(ModuleIndex(module)):
        flags += (f"--{name}" for name in LINEAR_PASSES)
    else:
        flags.append("-Os" if config.opt_level in ("s", "z") else "-O")
    command: list[str | Path] = [tools.opt, f"--target-env={config.target_env}", *flags, "-", "-o", "-"]
    return job.run(command, stdin=module.to_bytes(), is_optimizer=True)
