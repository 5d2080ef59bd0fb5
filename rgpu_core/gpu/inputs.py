"""Builds identical inputs for all modules of an entry point: the user's buffers and constants, or seeded data."""

import math
import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.gpu.fields import SCALAR_FORMATS, find_runtime_array
from rgpu_core.gpu.model import BindingKey, Dispatch, Extent
from rgpu_core.gpu.seeding import BufferGenerator
from rgpu_core.gpu.verification import DEFAULT_ELEMENT_COUNT, VerifyCandidate, VerifyOptions
from rgpu_core.inspect.model import Binding, SpecConstant, TypeLayout

MAX_BUFFER_BYTES = 512 * MIB
# Far above real device limits, which are a few hundred bytes.
MAX_PUSH_CONSTANT_BYTES = MIB


def collect_used_bindings(candidates: Sequence[VerifyCandidate]) -> dict[BindingKey, Binding]:
    """Return the used bindings in key order, as declared by the first candidate that uses each."""
    bindings = [binding for candidate in candidates for binding in candidate.entry_point.bindings if binding.used]
    return dict(sorted({(binding.set, binding.binding): binding for binding in reversed(bindings)}.items()))


def validate_input_names(candidates: Sequence[VerifyCandidate], options: VerifyOptions) -> None:
    """Raise InputError if an input in `options` matches no entry point, since that indicates a typo."""
    entry_points = [candidate.entry_point for candidate in candidates]
    bindings = [binding for entry_point in entry_points for binding in entry_point.bindings if binding.used]
    constants = [constant for entry_point in entry_points for constant in entry_point.spec_constants]
    for kind, keys, inputs in (
        ("buffer", options.buffers, bindings),
        ("spec constant", options.spec_constants, constants),
    ):
        names = list(dict.fromkeys(name for shader_input in inputs for name in _list_input_names(shader_input)))
        for key in keys:
            if not _is_name_in(key, names):
                hint = suggest_name(key, names) or (f"available: {', '.join(filter(None, names))}" if names else None)
                raise InputError(f"no entry point to verify has the {kind} `{key}`", hint=hint)
    if options.push_constants is not None and not any(entry_point.push_constants for entry_point in entry_points):
        raise InputError("no entry point to verify has push constants")


def create_dispatches(candidates: Sequence[VerifyCandidate], options: VerifyOptions) -> list[Dispatch]:
    bindings = collect_used_bindings(candidates)
    sources = {key: _find_buffer_source(options, binding) for key, binding in bindings.items()}
    buffers = {key: _read_source(source) for key, source in sources.items() if source is not None}
    sizes = [candidate.entry_point.workgroup_size or (1, 1, 1) for candidate in candidates]
    if not all(map(math.prod, sizes)):
        raise InputError(f"{candidates[0].entry_point.name}: a module has a workgroup size of 0")
    min_invocations = options.elements or _infer_element_count(bindings, buffers)
    counts = [_compute_workgroup_counts(size, sizes[0], min_invocations, options.workgroups) for size in sizes]
    element_count = options.elements or max(math.prod(size + count) for size, count in zip(sizes, counts, strict=True))
    for key, binding in bindings.items():
        if key not in buffers:
            max_integer = element_count if binding.descriptor_type == "UNIFORM_BUFFER" else None
            size = _compute_buffer_size(key, candidates, element_count)
            buffers[key] = BufferGenerator(f"{options.seed} {key}", max_integer).generate_bytes(binding.layout, size)
    push_constants = _create_push_constants(candidates, options, element_count)
    # Most modules are stripped, so a name in any candidate selects that SpecId in all of them.
    spec_values = {
        constant.id: text
        for candidate in candidates
        for constant in candidate.entry_point.spec_constants
        for key, text in options.spec_constants.items()
        if _is_name_in(key, _list_input_names(constant))
    }
    return [
        Dispatch(
            module=candidate.module,
            entry_point=candidate.entry_point.name,
            buffers=buffers,
            workgroups=count,
            push_constants=push_constants,
            spec_constants={
                constant.id: _encode_spec_constant(constant, spec_values[constant.id])
                for constant in candidate.entry_point.spec_constants
                if constant.id in spec_values
            },
            timed_run_count=options.timed_run_count,
            block_layouts=candidate.block_layouts,
        )
        for candidate, count in zip(candidates, counts, strict=True)
    ]


def _create_push_constants(candidates: Sequence[VerifyCandidate], options: VerifyOptions, element_count: int) -> bytes:
    if options.push_constants is not None:
        return _read_source(options.push_constants)
    if not (blocks := [block for candidate in candidates if (block := candidate.entry_point.push_constants)]):
        return b""
    if (size := max(block.offset + block.size for block in blocks)) > MAX_PUSH_CONSTANT_BYTES:
        raise InputError(f"the push constants require {size} bytes, exceeding the limit of 1 MiB")
    return BufferGenerator(f"{options.seed} pushed", element_count).generate_bytes(blocks[0].layout, size)


def _infer_element_count(bindings: Mapping[BindingKey, Binding], buffers: Mapping[BindingKey, bytes]) -> int:
    """Return the length of the longest runtime array in `buffers`, or without runtime arrays, of a fixed array."""
    if arrays := {key: array for key, binding in bindings.items() if (array := find_runtime_array(binding.layout))}:
        lengths = [(len(buffers[key]) - offset) // stride for key, (offset, stride) in arrays.items() if key in buffers]
        return max(*lengths, 1) if lengths else DEFAULT_ELEMENT_COUNT
    return infer_fixed_length(item.layout for item in bindings.values() if item.descriptor_type == "STORAGE_BUFFER")


def infer_fixed_length(buffer_layouts: Iterable[TypeLayout | None]) -> int:
    """Return the length of the longest array that is a buffer or its member, or 1."""
    layouts = list(filter(None, buffer_layouts))
    layouts += [member.layout for layout in layouts for member in layout.members]
    return max([1, *(layout.size // layout.stride for layout in layouts if layout.element and layout.stride)])


def _compute_workgroup_counts(size: Extent, reference_size: Extent, invocations: int, counts: Extent | None) -> Extent:
    """Scale `counts`, which assume `reference_size`, to `size`. Without `counts`, cover `invocations` along x."""
    if counts is None:
        return math.ceil(invocations / math.prod(size)), 1, 1
    x, y, z = (math.ceil(counts[axis] * reference_size[axis] / size[axis]) for axis in range(3))
    return x, y, z


def _compute_buffer_size(key: BindingKey, candidates: Sequence[VerifyCandidate], element_count: int) -> int:
    """Return a multiple of 4 bytes, because a polyfill accesses narrow integers through 32-bit words."""
    bindings = [binding for candidate in candidates if (binding := collect_used_bindings([candidate]).get(key))]
    size = max(binding.layout.size if binding.layout else 0 for binding in bindings)
    if array := find_runtime_array(bindings[0].layout):
        offset, stride = array
        granularity = 4 // math.gcd(stride, 4)
        size = max(size, offset + stride * granularity * math.ceil(element_count / granularity))
    if size > MAX_BUFFER_BYTES:
        raise InputError(
            f"binding {key[0]}.{key[1]} requires {size} bytes, exceeding the limit of {MAX_BUFFER_BYTES // MIB} MiB",
            hint="pass a smaller --elements",
        )
    return 4 * max(math.ceil(size / 4), 1)


def _is_name_in(name: str, names: Iterable[str]) -> bool:
    normalized_key, *alternatives = (normalize_name(re.sub(r"[:,]", ".", text)) for text in (name, *names))
    return normalized_key in alternatives


def _list_input_names(shader_input: Binding | SpecConstant) -> list[str]:
    if isinstance(shader_input, SpecConstant):
        return [str(shader_input.id), shader_input.name]
    short_names = [str(shader_input.binding)] if shader_input.set == 0 else []
    return [f"{shader_input.set}.{shader_input.binding}", shader_input.name, *short_names]


def _find_buffer_source(options: VerifyOptions, binding: Binding) -> Path | bytes | None:
    keys = [key for key in options.buffers if _is_name_in(key, _list_input_names(binding))]
    if len(keys) > 1:
        raise InputError(f"`{keys[0]}` and `{keys[1]}` refer to the same buffer")
    return options.buffers[keys[0]] if keys else None


def _read_source(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else read_bytes(source, limit=MAX_BUFFER_BYTES)


def _encode_spec_constant(constant: SpecConstant, text: str) -> bytes:
    try:
        if constant.type == "bool":
            return SCALAR_FORMATS["u32"].pack({"true": 1, "1": 1, "false": 0, "0": 0}[normalize_name(text)])
        return SCALAR_FORMATS[constant.type].pack(float(text) if constant.type.startswith("f") else int(text, 0))
    except (KeyError, ValueError, OverflowError, struct.error) as error:
        raise InputError(f"spec constant {constant.id}: `{text}` is not a valid {constant.type}") from error
