"""Translates a linked module to WGSL with naga."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.diagnostics import strip_color_escapes
from rgpu_core.base.errors import BuildError
from rgpu_core.base.job import Job
from rgpu_core.devices.wgsl_images import describe_dropped_operand
from rgpu_core.link.analysis.instructions import filter_by_opcode, get_storage_class
from rgpu_core.link.model import LinkedModule
from rgpu_core.settings.model import POLYFILLS
from rgpu_core.spirv.builder import ModuleBuilder, encode_entry_point
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass
from rgpu_core.spirv.images import SAMPLING_OPCODES
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.types import get_pointee_type

_ENTRY_POINT_PATTERN = re.compile(r"^@(?:vertex|fragment|compute|task|mesh)\b[^{]*?^fn (\w+)\(", re.MULTILINE)
_COMPUTE_WRAPPER_PATTERN = re.compile(r"^@compute[^{]*\{(?P<assignments>[^}]*?)^ +(?P<callee>\w+)\(\);", re.MULTILINE)
_UNIFORM_PARAMETER_PATTERN = re.compile(r"@builtin\((?:workgroup_id|num_workgroups)\) (\w+)")


def translate_to_wgsl(module: LinkedModule, naga_path: Path, job: Job) -> LinkedModule:
    """`::` is removed from entry point names, as in cargo-gpu's manifest. naga renames those invalid in WGSL."""
    index = ModuleIndex(Module.from_bytes(module.data, "the linked module"))
    if description := next(_find_dropped_constructs(index), None):
        raise BuildError(f"naga would mistranslate {description}", hint="`--device webgpu` lists all that WebGPU lacks")
    builder = ModuleBuilder(index)
    builder.sections.entry_points = [
        encode_entry_point(entry.model, entry.function, entry.name.replace("::", ""), entry.interface)
        for entry in index.entry_points
    ]
    with tempfile.TemporaryDirectory(prefix="rgpu-") as directory:
        input_path, output_path = Path(directory, "module.spv"), Path(directory, "module.wgsl")
        input_path.write_bytes(builder.build_module().to_bytes())
        # Without this flag naga flips Y, which wgpu does not do for the same SPIR-V.
        result = job.run([naga_path, "--keep-coordinate-space", input_path, output_path])
        if not result.ok:
            tool_output = strip_color_escapes(result.stderr_text).replace(str(input_path), input_path.name).strip()
            raise BuildError(f"naga cannot translate the module to WGSL: {tool_output}", hint=_create_hint(index))
        wgsl = pass_uniform_built_ins(output_path.read_text(encoding="utf-8"))
    names = _ENTRY_POINT_PATTERN.findall(wgsl)
    if len(names) != len(module.entry_points):
        raise BuildError(f"naga wrote {len(names)} entry points, expected {len(module.entry_points)}")
    entry_points = (replace(entry, wgsl_name=name) for entry, name in zip(module.entry_points, names, strict=True))
    return replace(module, wgsl=wgsl, entry_points=tuple(entry_points))


def _find_dropped_constructs(index: ModuleIndex) -> Iterator[str]:
    """Yield what naga leaves out of the WGSL without an error."""
    if index.find_decorated_ids(Decoration.Sample):
        yield "per-sample interpolation"
    for variable in index.variables.keys() & index.find_decorated_ids(Decoration.Location):
        if (
            get_storage_class(index, variable) == StorageClass.Output
            and get_pointee_type(index, variable)[0] == Op.TypeStruct
        ):
            yield f"the struct output at location {index.get_decoration_value(variable, Decoration.Location)}"
    for instruction in filter_by_opcode(index.module.instructions, *index.opcodes & SAMPLING_OPCODES):
        if description := describe_dropped_operand(index, instruction):
            yield description


def pass_uniform_built_ins(wgsl: str) -> str:
    """Pass `workgroup_id` and `num_workgroups` as arguments to the function that each compute entry point calls.

    naga copies them to private variables, which WGSL treats as non-uniform, so no barrier could depend on them. Each
    parameter shadows its variable.
    """
    for wrapper in _COMPUTE_WRAPPER_PATTERN.finditer(wgsl) if "Barrier()" in wgsl else ():
        variables = {value: variable for variable, value in re.findall(r"(\w+) = (\w+);", wrapper["assignments"])}
        if arguments := [name for name in _UNIFORM_PARAMETER_PATTERN.findall(wrapper[0]) if name in variables]:
            callee, parameters = wrapper["callee"], ", ".join(f"{variables[name]}: vec3<u32>" for name in arguments)
            wgsl = wgsl.replace(f"\nfn {callee}() {{", f"\nfn {callee}({parameters}) {{")
            wgsl = wgsl.replace(wrapper[0], f"{wrapper[0].removesuffix('();')}({', '.join(arguments)});")
    return wgsl


def _create_hint(index: ModuleIndex) -> str:
    if flags := [f"--polyfill {name}" for name, capability in POLYFILLS.items() if capability in index.capabilities]:
        return f"WGSL has only 32-bit integers: pass `{' '.join(flags)}`"
    return "use `--entry-point` to exclude the entry points that WGSL does not support"
