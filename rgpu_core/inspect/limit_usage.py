"""Measures how much of each Vulkan limit a stage's interface, execution modes and image operands use."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from rgpu_core.devices.baseline import create_workgroup_limits
from rgpu_core.inspect.model import EntryPointInfo
from rgpu_core.inspect.types import TypeReflector
from rgpu_core.spirv.constants import evaluate_components
from rgpu_core.spirv.grammar import BuiltIn, Decoration, ImageOperands, Op, StorageClass
from rgpu_core.spirv.images import GATHER_OPCODES, SAMPLING_OPCODES, decode_image_operands
from rgpu_core.spirv.index import Decorations, EntryPoint, ModuleIndex
from rgpu_core.spirv.types import ARRAY_TYPE_OPCODES

_COMPONENTS_PER_LOCATION = 4
_INPUT, _OUTPUT = StorageClass.Input, StorageClass.Output
# For each interface: the limit on its locations, the limit's units per location, and whether it is per vertex.
_INTERFACE_LIMITS = frozendict(
    {
        ("Vertex", _INPUT): ("maxVertexInputAttributes", 1, False),
        ("Vertex", _OUTPUT): ("maxVertexOutputComponents", 4, False),
        ("TessellationControl", _INPUT): ("maxTessellationControlPerVertexInputComponents", 4, True),
        ("TessellationControl", _OUTPUT): ("maxTessellationControlPerVertexOutputComponents", 4, True),
        ("TessellationEvaluation", _INPUT): ("maxTessellationEvaluationInputComponents", 4, True),
        ("TessellationEvaluation", _OUTPUT): ("maxTessellationEvaluationOutputComponents", 4, False),
        ("Geometry", _INPUT): ("maxGeometryInputComponents", 4, True),
        ("Geometry", _OUTPUT): ("maxGeometryOutputComponents", 4, False),
        ("MeshEXT", _OUTPUT): ("maxMeshOutputComponents", 4, True),
        ("Fragment", _INPUT): ("maxFragmentInputComponents", 4, False),
        ("Fragment", _OUTPUT): ("maxFragmentOutputAttachments", 1, False),
    }
)
_MODE_LIMITS = frozendict(
    {
        ("TessellationControl", "OutputVertices"): "maxTessellationPatchSize",
        ("TessellationEvaluation", "OutputVertices"): "maxTessellationPatchSize",
        ("Geometry", "OutputVertices"): "maxGeometryOutputVertices",
        ("Geometry", "Invocations"): "maxGeometryShaderInvocations",
        ("MeshEXT", "OutputVertices"): "maxMeshOutputVertices",
        ("MeshEXT", "OutputPrimitivesEXT"): "maxMeshOutputPrimitives",
    }
)
_TOTAL_OUTPUT_LIMITS = frozendict(
    TessellationControl="maxTessellationControlTotalOutputComponents", Geometry="maxGeometryTotalOutputComponents"
)
_WORKGROUP_STAGES = frozendict(GLCompute="Compute", TaskEXT="Task", MeshEXT="Mesh")
# For each built-in array: the limit on its length, and the capability without which it is unused.
_BUILT_IN_LIMITS = frozendict(
    {
        BuiltIn.ClipDistance: ("maxClipDistances", "ClipDistance"),
        BuiltIn.CullDistance: ("maxCullDistances", "CullDistance"),
        BuiltIn.SampleMask: ("maxSampleMaskWords", "Shader"),
    }
)
_OFFSET_OPERANDS = (ImageOperands.ConstOffset, ImageOperands.Offset, ImageOperands.ConstOffsets)


class LimitUsageReflector:
    def __init__(self, index: ModuleIndex, types: TypeReflector) -> None:
        self._index, self._types = index, types
        self._get_texel_offsets = cache(self._measure_texel_offsets)

    def measure_usage(self, entry_point: EntryPoint, info: EntryPointInfo) -> tuple[tuple[str, int], ...]:
        """Return the nonzero usages. The usage of a limit such as `minTexelOffset` is a magnitude."""
        usage: Counter[str] = Counter()
        model = info.execution_model
        modes = {mode.name: mode.operands[0] or 0 for mode in info.execution_modes if mode.operands}
        usage.update({limit: modes.get(mode, 0) for (stage, mode), limit in _MODE_LIMITS.items() if stage == model})
        for storage_class in (_INPUT, _OUTPUT):
            if (model, storage_class) in _INTERFACE_LIMITS:
                usage |= self._measure_interface(entry_point, model, storage_class, modes.get("OutputVertices", 0))
        if stage := _WORKGROUP_STAGES.get(model):
            x, y, z = info.workgroup_size or (1, 1, 1)
            usage.update(create_workgroup_limits(x * y * z, x, y, z, stage))
            usage[f"max{stage}SharedMemorySize"] = info.workgroup_memory
        if model == "TaskEXT":
            payloads = self._list_variables(entry_point, StorageClass.TaskPayloadWorkgroupEXT)
            usage["maxTaskPayloadSize"], _ = self._types.compute_sequence_layout(type_id for _, type_id in payloads)
            usage["maxTaskPayloadAndSharedMemorySize"] = usage["maxTaskPayloadSize"] + info.workgroup_memory
        if info.push_constants:
            usage["maxPushConstantsSize"] = info.push_constants.offset + info.push_constants.size
        if self._index.opcodes & SAMPLING_OPCODES:
            for function_id in self._index.build_call_tree(entry_point.function):
                usage |= self._get_texel_offsets(function_id)
        return tuple((+usage).items())

    def _list_variables(self, entry_point: EntryPoint, storage_class: int) -> Iterator[tuple[int, int]]:
        for variable in filter(None, map(self._index.variables.get, dict.fromkeys(entry_point.interface))):
            _, _, variable_id, variable_class, *_ = variable
            if variable_class == storage_class and (type_id := self._types.get_variable_type(variable)):
                yield variable_id, type_id

    def _list_members(self, variable_id: int, type_id: int, *, is_arrayed: bool) -> Iterator[tuple[int, Decorations]]:
        """Yield the type and decorations of the variable, or of each member. The per-vertex array is stripped."""
        index, decorations = self._index, self._index.get_decorations(variable_id)
        opcode, _, *operands = self._types.get_declaration(type_id)
        is_per_vertex = Decoration.PerVertexKHR in decorations or (is_arrayed and Decoration.Patch not in decorations)
        if is_per_vertex and opcode in ARRAY_TYPE_OPCODES:
            opcode, type_id, *operands = index.definitions[operands[0]]
        if opcode != Op.TypeStruct:
            yield type_id, decorations
            return
        # Only the first member starts at the variable's location.
        shared_decorations = {key: value for key, value in decorations.items() if key != Decoration.Location}
        for member, member_type_id in enumerate(operands):
            yield (
                member_type_id,
                {**(shared_decorations if member else decorations), **index.get_decorations(type_id, member)},
            )

    def _measure_interface(
        self, entry_point: EntryPoint, model: str, storage_class: int, vertex_count: int
    ) -> Counter[str]:
        limit, units_per_location, is_arrayed = _INTERFACE_LIMITS[model, storage_class]
        usage: Counter[str] = Counter()
        vertex_components = patch_components = end_location = 0
        is_dual_source = False
        for variable in self._list_variables(entry_point, storage_class):
            for type_id, decorations in self._list_members(*variable, is_arrayed=is_arrayed):
                location_count, component_count = self._count_locations(type_id)
                match decorations.get(Decoration.BuiltIn):
                    case (BuiltIn.Position, *_):
                        vertex_components += component_count
                    case (int(built_in), *_) if built_in in _BUILT_IN_LIMITS:
                        name, capability = _BUILT_IN_LIMITS[built_in]
                        usage[name] = component_count if capability in self._index.capabilities else 0
                    case None:
                        end_location = (
                            next(iter(decorations.get(Decoration.Location, ())), end_location) + location_count
                        )
                        is_dual_source |= decorations.get(Decoration.Index) == (1,)
                        if Decoration.Patch in decorations:
                            patch_components += _COMPONENTS_PER_LOCATION * location_count
                        else:
                            usage[limit] = max(usage[limit], units_per_location * end_location)
                            vertex_components += component_count
        if usage["maxCullDistances"]:
            usage["maxCombinedClipAndCullDistances"] = usage["maxClipDistances"] + usage["maxCullDistances"]
        if storage_class == _OUTPUT and model in _TOTAL_OUTPUT_LIMITS:
            usage[_TOTAL_OUTPUT_LIMITS[model]] = vertex_components * vertex_count + patch_components
            usage["maxTessellationControlPerPatchOutputComponents"] = patch_components
        if limit == "maxFragmentOutputAttachments":
            usage["maxColorAttachments"] = usage[limit]
            usage["maxFragmentDualSrcAttachments"] = usage[limit] if is_dual_source else 0
        return usage

    def _count_locations(self, type_id: int) -> tuple[int, int]:
        """Return the number of locations and of 32-bit components that a value of the type occupies."""
        match declaration := self._types.get_declaration(type_id):
            case (Op.TypeStruct, _, *member_type_ids):
                counts = list(map(self._count_locations, member_type_ids))
                return sum(locations for locations, _ in counts), sum(components for _, components in counts)
            case (Op.TypeVector, _, element_id, length, *_):
                _, components = self._count_locations(element_id)
                return -(-length * components // _COMPONENTS_PER_LOCATION), length * components
            case (Op.TypeMatrix, _, element_id, length, *_):
                pass
            case (Op.TypeArray, _, element_id, *_):
                length = self._types.get_array_length(declaration) or 1
            case (Op.TypeInt | Op.TypeFloat, _, 64, *_):
                return 1, 2
            case _:
                return 1, 1
        locations, components = self._count_locations(element_id)
        return length * locations, length * components

    def _measure_texel_offsets(self, function_id: int) -> Counter[str]:
        usage: Counter[str] = Counter()
        for instruction in self._index.functions[function_id].instructions:
            if instruction[0] in SAMPLING_OPCODES:
                name = "TexelGatherOffset" if instruction[0] in GATHER_OPCODES else "TexelOffset"
                operands = decode_image_operands(instruction)
                for offset_id in (operands[key] for key in _OFFSET_OPERANDS if key in operands):
                    for offset in map(int, evaluate_components(self._index, offset_id, as_signed=True)):
                        usage |= Counter({f"{'min' if offset < 0 else 'max'}{name}": abs(offset)})
        return usage
