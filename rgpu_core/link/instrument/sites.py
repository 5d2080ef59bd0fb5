"""Finds the `DebugPrintf` instructions of a module, with their messages and their locations in user code."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.compile.model import BaseModule
from rgpu_core.link.instrument import PRINTF_INSTRUCTION_SET
from rgpu_core.link.instrument.printf import ArgumentType
from rgpu_core.link.instrument.records import RecordSite
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources, pair_with_lines
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.types import get_scalar_type

# The format string of rust-gpu's `debug-printf+backtrace` strategy. It indents each line of the message by one space.
_PANIC_PATTERN = re.compile(
    r"\n\[Rust \w+(?: at (?P<location>[^\n]*))?\]\n (?P<message>.*)\n {6}in (?P<backtrace>.*)", re.DOTALL
)
_CALL_PATTERN = re.compile(r"^ {8}called at (.*)$", re.MULTILINE)
_LOCATION_PATTERN = re.compile(r"(.*):(\d+):(\d+)")


class PrintfCall(Struct, frozen=True):
    result_id: int
    function_id: int
    is_panic: bool
    site: RecordSite
    argument_ids: tuple[int, ...]


def find_printf_calls(index: ModuleIndex, base_module: BaseModule) -> Iterator[PrintfCall]:
    set_ids = {set_id for set_id, name in index.imports.items() if name == PRINTF_INSTRUCTION_SET}
    sources, ext_inst = EmbeddedSources(index), Op.ExtInst
    for function in index.functions.values() if set_ids else ():
        for instruction, line in pair_with_lines(function.instructions):
            if instruction[0] != ext_inst:
                continue
            match instruction:
                case (_, _, result_id, set_id, _, format_id, *argument_ids) if set_id in set_ids:
                    template = index.strings.get(format_id, "")
                    frames = [sources.get_location(line)] if line else []
                    if panic := _PANIC_PATTERN.fullmatch(template) if base_module.origin == "rust-gpu" else None:
                        template = panic["message"].replace("\n ", "\n")
                        frames = [*_parse_frames(panic), *frames]
                    types = tuple(_get_argument_type(index, argument_id) for argument_id in argument_ids)
                    site = RecordSite(template, types, _select_user_frame(frames, base_module))
                    yield PrintfCall(result_id, function.id, panic is not None, site, tuple(argument_ids))


def _parse_frames(panic: re.Match[str]) -> Iterator[Location]:
    """Yield the locations of the backtrace, innermost first."""
    for text in (panic["location"] or "", *_CALL_PATTERN.findall(panic["backtrace"])):
        if match := _LOCATION_PATTERN.fullmatch(text):
            file, line, column = match.groups()
            yield Location(file.replace("%%", "%"), int(line), int(column))


def _select_user_frame(frames: list[Location], base_module: BaseModule) -> Location:
    def is_user_frame(frame: Location) -> bool:
        root = base_module.find_source_root(frame.file)
        return root is not None and root.kind == "user"

    frame = next(filter(is_user_frame, frames), next(iter(frames), None))
    return replace(frame, file=base_module.resolve_source_path(frame.file)) if frame else Location("")


def _get_argument_type(index: ModuleIndex, value_id: int) -> ArgumentType:
    declaration = index.get_value_type(value_id)
    component_count = get_component_count(declaration)
    match get_scalar_type(index, declaration):
        case (Op.TypeInt, _, width, is_signed, *_):
            return ArgumentType("signed" if is_signed else "unsigned", width > 32, component_count)
        case (Op.TypeFloat, _, width, *_):
            return ArgumentType("float", width > 32, component_count)
        case (Op.TypeBool, *_):
            return ArgumentType("unsigned", False, component_count)
    raise index.create_error(f"the DebugPrintf argument %{value_id} is not a scalar or a vector")


def get_component_count(declaration: Instruction) -> int:
    match declaration:
        case (Op.TypeVector, _, _, component_count, *_):
            return component_count
    return 1
