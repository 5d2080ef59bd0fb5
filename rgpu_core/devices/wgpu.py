"""The subset of Vulkan's SPIR-V that wgpu accepts when it is restricted to WebGPU."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from rgpu_core.spirv import grammar
from rgpu_core.spirv.grammar import BuiltIn, Decoration, Dim, ExecutionModel, Glsl, Op, StorageClass, get_enumerant_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.types import get_pointee_type, get_scalar_type
lazy from rgpu_core.devices.wgsl_atomics import find_atomic_copies, find_vector_atomics
lazy from rgpu_core.devices.wgsl_constants import find_rejected_operands, find_unrepresentable_constants
lazy from rgpu_core.devices.wgsl_control_flow import find_unsupported_control_flow
lazy from rgpu_core.devices.wgsl_images import find_unsupported_image_operations
lazy from rgpu_core.devices.wgsl_layout import find_layout_mismatches
lazy from rgpu_core.devices.wgsl_uniformity import build_uniformity_graphs

CAPABILITIES = frozenset(
    {
        *("Shader", "Matrix", "VulkanMemoryModel", "SampleRateShading", "DerivativeControl", "ImageQuery"),
        *("Sampled1D", "Image1D", "SampledCubeArray", "StorageImageExtendedFormats"),
    }
)
EXTENSIONS = frozenset({"SPV_KHR_storage_buffer_storage_class", "SPV_KHR_vulkan_memory_model"})
STAGES = ("Vertex", "Fragment", "GLCompute")
DESCRIPTOR_TYPES = ("UNIFORM_BUFFER", "STORAGE_BUFFER", "SAMPLER", "SAMPLED_IMAGE", "STORAGE_IMAGE")
EXECUTION_MODES = ("LocalSize", "OriginUpperLeft", "DepthReplacing")
MAX_BINDINGS = 1000
READ_WRITE_FORMATS = ("R32f", "R32i", "R32ui")
STORAGE_FORMATS = (
    *READ_WRITE_FORMATS,
    *("Rg32f", "Rg32i", "Rg32ui", "Rgba32f", "Rgba32i", "Rgba32ui", "Rgba16f", "Rgba16i", "Rgba16ui"),
    *("Rgba8", "Rgba8Snorm", "Rgba8i", "Rgba8ui"),
)

# Only opcodes that require no capability other than Shader are listed.
_UNSUPPORTED_OPCODES = {
    *(Op.IAddCarry, Op.ISubBorrow, Op.UMulExtended, Op.SMulExtended, Op.AtomicCompareExchange),
    *(Op.QuantizeToF16, Op.CopyLogical, Op.SpecConstantOp, Op.ImageTexelPointer, Op.ImageQueryLod),
    *(Op.TerminateInvocation, Op.ExecutionModeId, Op.SourceContinued, Op.Nop),
    *(Op.OuterProduct, Op.IsNan, Op.IsInf, Op.SMod),
}
_UNSUPPORTED_GLSL = (Glsl.Modf, Glsl.ModfStruct, Glsl.Frexp, Glsl.FrexpStruct, Glsl.IMix)
_UNSUPPORTED_BUILT_INS = (
    *(BuiltIn.HelperInvocation, BuiltIn.SamplePosition, BuiltIn.SampleMask),
    *(BuiltIn.PointSize, BuiltIn.PointCoord, BuiltIn.PrimitiveId),
)
# Tint's limit for an array outside a buffer.
_MAX_ARRAY_LENGTH = 65535
_SUPPORTED_DIMENSIONS = (Dim.Dim1D, Dim.Dim2D, Dim.Dim3D, Dim.Cube)
_HINTS = frozendict(
    barrier="WGSL treats writable memory and all built-ins as non-uniform; with `--target naga-wgsl`, "
    "`workgroup_id` and `num_workgroups` are uniform",
    derivative="sample before the branch, or use `sample_by_lod` or `sample_by_gradient`",
)
_COLLECTIVE_NAMES = frozendict(barrier="a barrier", derivative="a derivative or an implicit level of detail")


class UnsupportedConstruct(Struct, frozen=True):
    # A noun phrase that completes "WebGPU does not support".
    description: str
    # Each locates the construct: an instruction in a function, or a declaration or decoration of an id that it uses.
    instructions: Sequence[Instruction]
    hint: str | None = None


def find_unsupported_constructs(index: ModuleIndex, *, is_wgsl: bool) -> list[UnsupportedConstruct]:
    """`is_wgsl` is for a module that rgpu-tui translates to WGSL. The result may repeat a description."""
    try:
        return [*_check_declarations(index), *_check_instructions(index), *_check_uniformity(index, is_wgsl=is_wgsl)]
    # Reflection runs without a validator. Invalid operands cause failed lookups and unpacking, and cyclic types.
    except LookupError, ValueError, ArithmeticError, RecursionError:
        return [UnsupportedConstruct("invalid SPIR-V", ())]


def find_interpolated_integers(index: ModuleIndex) -> Iterator[int]:
    """Yield the integer outputs of vertex shaders that lack the Flat decoration."""
    interface = {*entry.interface for entry in index.entry_points if entry.model == ExecutionModel.Vertex}
    for variable, (opcode, _, _, storage_class, *_) in index.variables.items():
        if opcode == Op.Variable and storage_class == StorageClass.Output and variable in interface:
            decorations, (scalar_opcode, *_) = (
                index.get_decorations(variable),
                get_scalar_type(index, get_pointee_type(index, variable)),
            )
            if (
                scalar_opcode == Op.TypeInt
                and Decoration.Location in decorations
                and Decoration.Flat not in decorations
            ):
                yield variable


def _check_declarations(index: ModuleIndex) -> Iterator[UnsupportedConstruct]:
    for constant_id in find_unrepresentable_constants(index):
        yield UnsupportedConstruct("an infinite, NaN or maximal float constant", [index.globals[constant_id]])
    for variable, _, mismatch in find_layout_mismatches(index):
        yield UnsupportedConstruct(f"a buffer with {mismatch}", [index.variables[variable]])
    for variable in find_interpolated_integers(index):
        yield UnsupportedConstruct("an integer output that is not flat", [index.variables[variable]])
    for declaration in (*index.sections.annotations, *index.sections.globals):
        if description := _check_declaration(index, declaration):
            yield UnsupportedConstruct(description, [declaration])


def _check_declaration(index: ModuleIndex, declaration: Instruction) -> str | None:
    match declaration:
        case (Op.TypeImage, _, _, dimension, _, is_arrayed, is_multisampled, *_):
            if dimension not in _SUPPORTED_DIMENSIONS:
                return f"an image of the dimension {get_enumerant_name('Dim', dimension)}"
            if is_arrayed and (is_multisampled or dimension == Dim.Dim1D):
                return "a multisampled or 1D image with layers"
        case (Op.TypeArray | Op.SpecConstantComposite, _, _, *operand_ids):
            if any(index.definitions[operand_id][0] == Op.SpecConstant for operand_id in operand_ids):
                return "a specialization constant as a length or in a composite, such as the workgroup size"
        case (Op.Decorate, _, Decoration.BuiltIn, built_in) if built_in in _UNSUPPORTED_BUILT_INS:
            return f"the built-in {get_enumerant_name('BuiltIn', built_in)}"
        case (Op.Decorate, _, Decoration.Sample):
            return "per-sample interpolation, which naga drops"
        case (Op.Decorate, _, Decoration.Index, index_value) if index_value:
            return "dual-source blending"
        case (Op.TypePointer, _, StorageClass.Function | StorageClass.Private, pointee_id):
            match index.definitions[pointee_id]:
                case (Op.TypeArray, _, _, length_id) if (index.get_constant_bits(length_id) or 0) > _MAX_ARRAY_LENGTH:
                    return f"a local array of more than {_MAX_ARRAY_LENGTH} elements"
        case (Op.Decorate, _, Decoration.Coherent | Decoration.Volatile as decoration, *_):
            return f"{get_enumerant_name('Decoration', decoration)} memory"
    return None


def _check_instructions(index: ModuleIndex) -> Iterator[UnsupportedConstruct]:
    instructions = index.module.instructions
    for instruction, _ in find_vector_atomics(index):
        yield UnsupportedConstruct("an atomic operation on a vector's component", [instruction])
    for instruction in find_atomic_copies(index):
        description = "copying an array or a struct that contains an atomic"
        yield UnsupportedConstruct(description, [instruction], "read or write its elements one at a time")
    for description, instruction in (*find_unsupported_image_operations(index), *find_unsupported_control_flow(index)):
        yield UnsupportedConstruct(description, [instruction])
    for instruction, _ in find_rejected_operands(index, instructions):
        yield UnsupportedConstruct(
            f"{grammar.get_opcode_name(instruction[0])} with a constant out of its range", [instruction]
        )
    opcodes = index.opcodes & {*_UNSUPPORTED_OPCODES, Op.SNegate, Op.ExtInst, Op.AccessChain}
    for instruction in instructions if opcodes else ():
        if instruction[0] in opcodes and (name := _check_instruction(index, instruction)):
            yield UnsupportedConstruct(name, [instruction])


def _check_instruction(index: ModuleIndex, instruction: Instruction) -> str | None:
    match instruction:
        case (opcode, *_) if opcode in _UNSUPPORTED_OPCODES:
            return grammar.get_opcode_name(opcode)
        case (Op.ExtInst, _, _, set_id, glsl_opcode, *_):
            if glsl_opcode in _UNSUPPORTED_GLSL and index.imports.get(set_id) == "GLSL.std.450":
                return f"GLSL's {grammar.GLSL_INSTRUCTIONS[glsl_opcode].name}"
        # glslang declares every member of `gl_PerVertex`, and naga ignores those that are not accessed.
        case (Op.AccessChain, _, _, base, member_id) if base in index.variables:
            _, block_id, *_ = get_pointee_type(index, base)
            member = index.get_constant_bits(member_id) or 0
            if index.get_decoration_value(block_id, Decoration.BuiltIn, member) == BuiltIn.PointSize:
                return "the built-in PointSize"
        case (Op.SNegate, type_id, *_):
            match get_scalar_type(index, index.definitions[type_id]):
                case (Op.TypeInt, _, _, is_signed, *_) if not is_signed:
                    return "the negation of an unsigned integer"
    return None


def _check_uniformity(index: ModuleIndex, *, is_wgsl: bool) -> Iterator[UnsupportedConstruct]:
    for graph in build_uniformity_graphs(index, has_uniform_built_ins=is_wgsl).values():
        for kind, instructions in graph.find_violations():
            yield UnsupportedConstruct(
                f"{_COLLECTIVE_NAMES[kind]} in non-uniform control flow", instructions, _HINTS[kind]
            )
