"""Requirements that follow from types, variables and stages, and not from an opcode or operand."""

from collections.abc import Iterator
from functools import cached_property

from rgpu_core.link.analysis.descriptors import STORAGE_IMAGE, get_descriptor_kind
from rgpu_core.link.analysis.instructions import get_element_type, get_storage_class
from rgpu_core.link.capabilities.requirement import Requirement, RequirementLevel
from rgpu_core.spirv.grammar import BuiltIn, Decoration, Dim, ExecutionModel, Op, StorageClass, get_enumerant_name
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_result_id
from rgpu_core.spirv.types import get_constituent_types, get_pointee_type

_WIDTH_CAPABILITIES = {
    **{(Op.TypeInt, width): f"Int{width}" for width in (8, 16, 64)},
    **{(Op.TypeFloat, width): f"Float{width}" for width in (16, 64)},
}
# Keyed by width, then by memory kind.
_STORAGE_CAPABILITIES = {
    width: {
        **dict.fromkeys(("StorageBuffer", "PhysicalStorageBuffer"), f"StorageBuffer{width}BitAccess"),
        "UniformBuffer": f"UniformAndStorageBuffer{width}BitAccess",
        "PushConstant": f"StoragePushConstant{width}",
        "WorkgroupBlock": f"WorkgroupMemoryExplicitLayout{width}BitAccessKHR",
        **dict.fromkeys(("Input", "Output") if width == 16 else (), "StorageInputOutput16"),
    }
    for width in (8, 16)
}
_STORAGE_IMAGE_CAPABILITIES = frozendict({Dim.Dim1D: "Image1D", Dim.Rect: "ImageRect", Dim.Buffer: "ImageBuffer"})
_TESSELLATION_MODELS = (ExecutionModel.TessellationControl, ExecutionModel.TessellationEvaluation)
_PRE_GEOMETRY_MODELS = (ExecutionModel.Vertex, ExecutionModel.TessellationEvaluation)
_LAYER_CAPABILITIES = ("ShaderLayer", "ShaderViewportIndexLayerEXT")
_VIEWPORT_CAPABILITIES = ("ShaderViewportIndex", "ShaderViewportIndexLayerEXT")
_BUILT_IN_CAPABILITIES = {
    **{(model, BuiltIn.PointSize): ("TessellationPointSize",) for model in _TESSELLATION_MODELS},
    (ExecutionModel.Geometry, BuiltIn.PointSize): ("GeometryPointSize",),
    **{(model, BuiltIn.Layer): _LAYER_CAPABILITIES for model in _PRE_GEOMETRY_MODELS},
    **{(model, BuiltIn.ViewportIndex): _VIEWPORT_CAPABILITIES for model in _PRE_GEOMETRY_MODELS},
}

# The capabilities for which these rules find every use.
DECIDABLE_CAPABILITIES = {
    *_WIDTH_CAPABILITIES.values(),
    *(name for table in _STORAGE_CAPABILITIES.values() for name in table.values()),
    *_STORAGE_IMAGE_CAPABILITIES.values(),
    *(name for names in _BUILT_IN_CAPABILITIES.values() for name in names),
    *("ImageCubeArray", "SampledCubeArray", "ImageMSArray", "StorageImageMultisample", "Float16ImageAMD"),
    *("RuntimeDescriptorArray", "WorkgroupMemoryExplicitLayoutKHR"),
}


class DeclarationRules:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index

    def infer_declaration(self, declaration: Instruction) -> Iterator[Requirement]:
        match declaration:
            # A float with an encoding operand, such as bfloat16, has a separate capability in the grammar.
            case (Op.TypeInt, _, width, _) | (Op.TypeFloat, _, width):
                yield from self._infer_scalar(declaration, width)
            case (Op.TypeImage, *_):
                yield from self._infer_image(declaration)
            case (Op.Variable, _, variable, storage_class, *_):
                yield from self._infer_variable(declaration, variable, storage_class)
            case (Op.TypePointer, _, StorageClass.PhysicalStorageBuffer, pointee):
                yield from self._infer_storage(declaration, pointee, "PhysicalStorageBuffer")

    def infer_built_ins(self, entry_point: EntryPoint) -> Iterator[Requirement]:
        """Yield the requirements of built-ins that need a capability only in some stages."""
        index = self._index
        for variable in filter(index.variables.__contains__, entry_point.interface):
            if get_storage_class(index, variable) not in (StorageClass.Input, StorageClass.Output):
                continue
            opcode, type_id, *member_types = get_element_type(index, variable)
            members = range(len(member_types) if opcode == Op.TypeStruct else 0)
            for target, member in ((variable, None), *((type_id, member) for member in members)):
                built_in = index.get_decoration_value(target, Decoration.BuiltIn, member)
                if built_in is not None and (names := _BUILT_IN_CAPABILITIES.get((entry_point.model, built_in))):
                    level: RequirementLevel = "required"
                    if built_in == BuiltIn.PointSize:
                        level = "unchecked" if member is None else "possible"
                    cause = f"BuiltIn {get_enumerant_name('BuiltIn', built_in)}"
                    yield Requirement(index.variables[variable], cause, names, level)

    def _infer_scalar(self, declaration: Instruction, width: int) -> Iterator[Requirement]:
        capability, capabilities = _WIDTH_CAPABILITIES.get((declaration[0], width)), self._index.capabilities
        if capability is None:
            return
        cause = f"{'an' if width == 8 else 'a'} {width}-bit {'integer' if declaration[0] == Op.TypeInt else 'float'}"
        if capability in capabilities:
            yield Requirement(declaration, cause, (capability,))
        elif capability == "Float16" and "SPV_AMD_gpu_shader_half_float" in self._index.extensions:
            yield Requirement(declaration, cause, extensions=("SPV_AMD_gpu_shader_half_float",), version=None)
        else:
            # A module without the arithmetic capability only loads, stores and converts these values.
            storage_names = tuple(
                name for name in capabilities if name in _STORAGE_CAPABILITIES.get(width, {}).values()
            )
            yield Requirement(declaration, cause, storage_names or (capability,))

    def _infer_image(self, image_type: Instruction) -> Iterator[Requirement]:
        _, _, sampled_type, dim, _, arrayed, multisampled, sampled, *_ = image_type
        if dim == Dim.Cube and arrayed and sampled != STORAGE_IMAGE:
            yield Requirement(image_type, "an array of cube images", ("SampledCubeArray",), "unchecked")
        if sampled == STORAGE_IMAGE and multisampled and dim not in (Dim.SubpassData, Dim.TileImageDataEXT):
            yield Requirement(image_type, "a multisampled storage image", ("StorageImageMultisample",))
        yield from infer_storage_image(image_type, image_type, "unchecked")
        match self._index.definitions[sampled_type]:
            case (Op.TypeInt, _, 64, _):
                yield Requirement(image_type, "an image of 64-bit integers", ("Int64ImageEXT",))
            case (Op.TypeFloat, _, 16, *_):
                yield Requirement(image_type, "an image of 16-bit floats", ("Float16ImageAMD",))

    def _infer_variable(self, declaration: Instruction, variable: int, storage_class: int) -> Iterator[Requirement]:
        index = self._index
        pointee_type, element_type = get_pointee_type(index, variable), get_element_type(index, variable)
        if pointee_type[0] == Op.TypeRuntimeArray:
            yield Requirement(declaration, "a runtime array of descriptors", ("RuntimeDescriptorArray",))
        descriptor_kind = get_descriptor_kind(index, storage_class, element_type)
        kind = descriptor_kind or get_enumerant_name("StorageClass", storage_class)
        if kind == "Workgroup" and Decoration.Block in index.get_decorations(get_result_id(element_type)):
            kind = "WorkgroupBlock"
            yield Requirement(declaration, "explicit workgroup memory layout", ("WorkgroupMemoryExplicitLayoutKHR",))
        yield from self._infer_storage(declaration, get_result_id(pointee_type), kind)

    def _infer_storage(self, declaration: Instruction, type_id: int, memory_kind: str) -> Iterator[Requirement]:
        for width in sorted(self._narrow_widths.get(type_id, ())):
            if capability := _STORAGE_CAPABILITIES[width].get(memory_kind):
                yield Requirement(declaration, f"{width}-bit data in {memory_kind} memory", (capability,), "unchecked")

    @cached_property
    def _narrow_widths(self) -> dict[int, set[int]]:
        """Maps a type to the widths below 32 bits that it contains, without following pointers."""
        widths: dict[int, set[int]] = {}
        for type_id, declaration in self._index.globals.items():
            match declaration:
                case (Op.TypeInt | Op.TypeFloat, _, width, *_) if width in _STORAGE_CAPABILITIES:
                    widths[type_id] = {width}
                case _ if widths and (constituents := get_constituent_types(declaration)):
                    widths[type_id] = {width for constituent in constituents for width in widths.get(constituent, ())}
        return widths


def infer_storage_image(image_type: Instruction, user: Instruction, level: RequirementLevel) -> Iterator[Requirement]:
    """The validator checks these if `user` accesses the image; the specification requires them for the declaration."""
    _, _, _, dim, _, arrayed, multisampled, sampled, *_ = image_type
    if sampled != STORAGE_IMAGE:
        return
    if capability := _STORAGE_IMAGE_CAPABILITIES.get(dim):
        yield Requirement(user, f"a {get_enumerant_name('Dim', dim)} storage image", (capability,), level)
    if arrayed and dim == Dim.Cube:
        yield Requirement(user, "an array of cube storage images", ("ImageCubeArray",), level)
    if arrayed and multisampled:
        yield Requirement(user, "an array of multisampled storage images", ("ImageMSArray",), level)
