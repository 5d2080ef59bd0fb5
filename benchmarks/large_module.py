"""The demo's modules, and large modules that are generated from copies of their functions."""

from pathlib import Path

from rgpu_core import Job, VariantBuild, Workbench
from rgpu_core.demo.workspace import write_demo
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module, compute_byte_size
from rgpu_core.spirv.operands import get_result_id, replace_ids


def build_demo(directory: Path) -> VariantBuild:
    result = Workbench(write_demo(directory)).build(write=False, job=Job(consent=True))
    result.raise_for_errors()
    (build,) = result.variants
    return build


def copy_function(function: list[Instruction], index: ModuleIndex, builder: ModuleBuilder) -> list[Instruction]:
    """Append a copy of `function` with new result ids, and return the copy."""
    new_ids = {old_id: builder.allocate_id() for old_id in map(get_result_id, function) if old_id}
    copy = [replace_ids(instruction, new_ids, index.wide_selectors) for instruction in function]
    builder.sections.functions.append(copy)
    return copy


def create_large_module(data: bytes, byte_count: int) -> Module:
    """Make each entry point of the module `data` call copies of itself. The result passes validation."""
    index = ModuleIndex(Module.from_bytes(data, "large.spv"))
    builder = ModuleBuilder(index)
    functions = list(builder.sections.functions)
    copy_count = byte_count // sum(map(compute_byte_size, functions))
    for function in functions:
        calls = []
        for _ in range(copy_count):
            (_, return_type, function_id, *_), *_ = copy_function(function, index, builder)
            calls.append((Op.FunctionCall, return_type, builder.allocate_id(), function_id))
        return_index = function.index((Op.Return,))
        function[return_index:return_index] = calls
    return builder.build_module()
