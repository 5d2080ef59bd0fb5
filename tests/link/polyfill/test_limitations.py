"""Modules that the polyfills reject, and lowerings that are validated because a compute kernel cannot run them."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgpu_core.base.errors import BuildError, RgpuError
from rgpu_core.link.polyfill.lower import apply_polyfills
from rgpu_core.link.polyfill.markers import get_polyfill_file_name
from rgpu_core.spirv.grammar import Decoration, Glsl, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources, pair_with_lines
from rgpu_core.spirv.module import Module
from tests.link.helpers import link_bytes, link_single_module
from tests.link.polyfill.glsl_cases import PORTABLE_KERNELS, PREAMBLE, format_kernel
from tests.link.polyfill.helpers import ALL_POLYFILLS, assert_lowered, link_with_polyfills
from tests.link.polyfill.kernel_builder import U32, U64, KernelBuilder, KernelValue, NumericType
from tests.spirv.helpers import assemble_spirv, run_spirv_dis

# The stage, the source and the expected message. If a source line is marked `//!`, the error must point to it.
REJECTED_CASES = {
    "atomic": (
        "comp",
        format_kernel("uint a;", "uint64_t total;", "atomicAdd(total, 1UL); //!"),
        "int64: OpAtomicIAdd on 64 bits",
    ),
    "shared atomic": (
        "comp",
        format_kernel("uint a;", "int64_t b;", "b = atomicExchange(maximum, 1L); //!", "shared int64_t maximum;"),
        "int64: OpAtomicExchange on 64 bits",
    ),
    **{
        f"spec constant of {type_name}": (
            "comp",
            format_kernel(
                "uint a;",
                f"{type_name} b;",
                "b += N; //!",
                f"layout(constant_id = 7) const {type_name} N = {type_name}(1);",
            ),
            f"int{8 * size}: specialization constant 7 has size {size} on the host",
        )
        for type_name, size in (("int8_t", 1), ("uint16_t", 2), ("int64_t", 8))
    },
    "length from a spec constant": (
        "comp",
        format_kernel(
            "uint a;",
            "uint b;",
            "list[a] = 1; b = list[b];",
            "layout(constant_id = 0) const uint N = 4; shared uint list[uint(uint64_t(N) * 3UL)];",
        ),
        "int64: an array length or an initializer depends on",
    ),
    "subgroup product": (
        "comp",
        format_kernel("uint64_t a;", "uint64_t b;", "b = subgroupMul(a); //!"),
        "IMul on 64 bits",
    ),
    "subgroup scan": (
        "comp",
        format_kernel("int64_t a;", "int64_t b;", "b = subgroupInclusiveMin(a); //!"),
        "a scan with",
    ),
    "signed atomic for wgpu": (
        "comp",
        format_kernel("int a;", "uint8_t b; int minimum;", "atomicMin(minimum, a); //!"),
        "int8: OpAtomicSMin in a repacked buffer",
    ),
    "bytes at a device address": (
        "comp",
        format_kernel(
            "Bytes a;", "uint b;", "b = uint(a.first);", "layout(buffer_reference) buffer Bytes { uint8_t first; };"
        ),
        "int8: a device address points to 8- or 16-bit integers",
    ),
    "unknown instruction": (
        "comp",
        format_kernel("uint a;", "uint64_t b;", "b = clockARB(); //!", "#extension GL_ARB_shader_clock : require"),
        "int64: OpReadClockKHR has no exact 32-bit equivalent",
    ),
    "oversized copy": (
        "comp",
        format_kernel("uint8_t a[20000];", "uint8_t b[20000];", "b = a; //!"),
        "int8: a value of more than 16384 scalars",
    ),
    "64-bit attribute": (
        "vert",
        PREAMBLE + "layout(location = 0) in uint64_t a;\nvoid main() { gl_Position = vec4(a); } //!",
        "int64: a 64-bit vertex attribute",
    ),
    "64-bit vector between stages": (
        "frag",
        PREAMBLE
        + "layout(location = 0) flat in u64vec2 a; layout(location = 0) out uint b; void main() { b = uint(a.y); }",
        "int64: a vector of 64-bit integers between stages",
    ),
    "transform feedback": (
        "vert",
        PREAMBLE + "layout(location = 0, xfb_buffer = 0, xfb_offset = 2) out int16_t a; void main() { a = 1s; }",
        "int16: transform feedback",
    ),
}


@pytest.mark.parametrize("name", REJECTED_CASES)
def test_module_without_exact_lowering_is_rejected(glsl_compiler, name):
    stage, source, message = REJECTED_CASES[name]
    with pytest.raises(BuildError, match=re.escape(message)) as error_info:
        link_bytes(glsl_compiler(stage, source, flags=["-g"]), None, polyfills=ALL_POLYFILLS, wide_instructions=False)
    # The fixture adds the `#version` line.
    marked_lines = [number for number, line in enumerate(source.split("\n"), 2) if "//!" in line]
    if marked_lines:
        assert [diagnostic.location.line for diagnostic in error_info.value.diagnostics] == marked_lines


def test_atomic_on_a_native_width_is_accepted(glsl_compiler, tools):
    source = format_kernel("uint8_t a;", "uint64_t total;", "atomicAdd(total, uint64_t(a));")
    assert "OpCapability Int64Atomics" in run_spirv_dis(
        tools, link_with_polyfills(glsl_compiler("comp", source), tools, ["int8"])
    )


def test_stage_variables_keep_their_signedness_and_locations(glsl_compiler, tools):
    source = PREAMBLE + (
        "layout(location = 0) in i16vec2 a; layout(location = 1) in uint16_t b[2];"
        "layout(location = 0) out Out { flat int16_t c; flat uint64_t d; };"
        "void main() { uint16_t copy[2] = b; c = a.x; d = uint64_t(copy[gl_VertexIndex]) << 20; }"
    )
    index = ModuleIndex(Module.from_bytes(link_with_polyfills(glsl_compiler("vert", source), tools), "vertex"))
    scalars = {}
    for _, pointer_type, variable, storage_class in index.variables.values():
        if (
            storage_class == StorageClass.Input
            and (location := index.get_decoration_value(variable, Decoration.Location)) is not None
        ):
            *_, pointee_type = index.globals[pointer_type]
            _, _, element_type, _ = index.globals[pointee_type]
            _, _, width, signedness = index.globals[element_type]
            scalars[location] = (width, signedness)
    assert scalars == {0: (32, 1), 1: (32, 0)}


@pytest.mark.parametrize(
    "source",
    [
        format_kernel(
            "uint64_t address;",
            "uint64_t b;",
            "Longs next = Longs(address + 8); b = next.first + uint64_t(next);",
            "layout(buffer_reference) buffer Longs { uint64_t first; };",
        ),
        format_kernel(
            "uint indices[];",
            "layout(binding = 1) buffer B1 { uint8_t bytes[]; } buffers[];",
            "buffers[nonuniformEXT(indices[id])].bytes[id] = uint8_t(buffers[0].bytes.length());",
        ),
        format_kernel("float a; int16_t e;", "float b;", "b = ldexp(a, e);"),
    ],
    ids=["device addresses", "arrays of buffers", "ldexp"],
)
def test_lowered_module_validates_and_preserves_non_uniform(glsl_compiler, tools, source):
    native, lowered_module = (
        glsl_compiler("comp", source),
        link_with_polyfills(glsl_compiler("comp", source), tools, optimise=False),
    )
    assert (" NonUniform" in run_spirv_dis(tools, lowered_module)) == (" NonUniform" in run_spirv_dis(tools, native))


def test_fragment_shader_loads_bytes_without_atomics(glsl_compiler, tools):
    """An atomic's result is undefined in a helper invocation, which would corrupt derivatives in its quad."""
    declarations = "layout(binding = 0) buffer B { uint8_t bytes[]; }; layout(location = 0) out float slope;"
    main = "void main() { slope = dFdx(float(bytes[int(gl_FragCoord.x)])); bytes[0] = uint8_t(1); }"
    text = run_spirv_dis(tools, link_with_polyfills(glsl_compiler("frag", PREAMBLE + declarations + main), tools))
    assert re.findall(r"OpAtomic\w+", text) == ["OpAtomicAnd", "OpAtomicOr"]


def test_bitcast_between_different_sizes_is_rejected(tools):
    builder = KernelBuilder([(0, 0, 0)])
    byte = builder.cast_value(builder.operands[0], NumericType("u", 8))
    builder.add_output("invalid", KernelValue(builder.emit("Bitcast", U32, byte), U32, byte.lanes))
    with pytest.raises(BuildError, match="the module is invalid"):
        link_bytes(assemble_spirv(tools, builder.to_assembly(), "vulkan1.1"), None, polyfills=ALL_POLYFILLS)


def test_module_without_polyfilled_widths_is_unchanged(glsl_compiler, tools):
    module = glsl_compiler("comp", format_kernel("uint a;", "uint b;", "b = a * 3;"))
    assert link_with_polyfills(module, tools) == link_bytes(module, tools).data


def test_polyfill_code_is_attributed_to_the_marker_file(demo_linker, tools):
    linked_module = link_single_module(
        demo_linker, tools, auto=True, polyfills=ALL_POLYFILLS, metadata="full", optimise=False
    )
    assert_lowered(linked_module)
    index = ModuleIndex(Module.from_bytes(linked_module.data, "demo"))
    files = {}
    for instruction, line in pair_with_lines(index.module.instructions):
        if line:
            files.setdefault(instruction[0], set()).add(EmbeddedSources(index).get_location(line).file)
    assert get_polyfill_file_name(64) in files[Op.IMul]
    assert get_polyfill_file_name(64) not in files[Op.FunctionCall] | files[Op.Store]


@pytest.fixture(scope="module")
def sample_modules(glsl_compiler):
    names = ("vectors", "struct copies", "spec constants", "uniform with arrays", "packing")
    return [Module.from_bytes(glsl_compiler("comp", PORTABLE_KERNELS[name]), name) for name in names]


@settings(max_examples=settings.default.max_examples * 3)
@given(st.data())
def test_corrupt_module_returns_a_module_or_raises_rgpu_error(sample_modules, data):
    module = data.draw(st.sampled_from(sample_modules))
    instructions = list(module.instructions)
    for _ in range(data.draw(st.integers(1, 3))):
        position = data.draw(st.integers(0, len(instructions) - 1))
        instruction = list(instructions[position])
        if len(instruction) > 1:
            instruction[data.draw(st.integers(1, len(instruction) - 1))] = data.draw(st.integers(0, module.bound))
            instructions[position] = tuple(instruction)
    corrupt_index = ModuleIndex(Module.from_bytes(module.replace_instructions(instructions).to_bytes(), "corrupt"))
    with contextlib.suppress(RgpuError):
        assert apply_polyfills(corrupt_index, ALL_POLYFILLS, wide_instructions=False, base_module=None).to_bytes()


@pytest.mark.parametrize("error_type", [TypeError, AttributeError])
def test_internal_error_is_not_reported_as_invalid_spirv(sample_modules, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type("bug in the pass")

    monkeypatch.setattr("rgpu_core.link.polyfill.values.ValueCodec.read_integers", raise_error)
    with pytest.raises(error_type, match="bug in the pass"):
        apply_polyfills(ModuleIndex(sample_modules[0]), ALL_POLYFILLS, wide_instructions=False, base_module=None)


@pytest.mark.parametrize(
    ("opcode", "operands"),
    [(".SAbs", "{wide} {wide}"), (".UMin", "{wide}"), ("Select", "{condition} {wide} {narrow}")],
    ids=["extra operand", "missing operand", "mixed widths"],
)
def test_mismatched_operands_are_reported_as_invalid(tools, opcode, operands):
    builder = KernelBuilder([(0, 0, 0)])
    wide_operand = builder.operands[0]
    ids = {"wide": wide_operand.id, "narrow": builder.cast_value(wide_operand, U32).id}
    ids["condition"] = builder.emit("IEqual", NumericType("b", 1), wide_operand, wide_operand)
    # spirv-as checks the operand count of a named instruction, so the operands are attached to a placeholder.
    operand_ids = operands.format(**ids).split()
    builder.emit("Select" if opcode == "Select" else {1: ".SAbs", 2: ".UMin"}[len(operand_ids)], U64, *operand_ids)
    module = Module.from_bytes(assemble_spirv(tools, builder.to_assembly(), "vulkan1.1"), "invalid")
    instructions = list(module.instructions)
    for position, instruction in enumerate(instructions):
        if instruction[0] == Op.ExtInst:
            _, result_type, result_id, import_id, _, *arguments = instruction
            instructions[position] = (
                Op.ExtInst,
                result_type,
                result_id,
                import_id,
                getattr(Glsl, opcode[1:]),
                *arguments,
            )
    index = ModuleIndex(module.replace_instructions(instructions))
    with pytest.raises(BuildError, match="the module is invalid"):
        apply_polyfills(index, ALL_POLYFILLS, wide_instructions=False, base_module=None)
