"""Reflects a module's interface without its base module."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from rgpu_core.inspect import model, stages
from rgpu_core.inspect.entry_point_locator import EntryPointLocator
from rgpu_core.inspect.limit_usage import LimitUsageReflector
from rgpu_core.inspect.model import Binding, EntryPointInfo, InterfaceVariable, SharedVariable, SpecConstant
from rgpu_core.inspect.resources import read_binding, read_push_constants, read_spec_constants
from rgpu_core.inspect.types import TypeReflector
from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass, get_enumerant_name
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.operands import decode_string, find_string_end


class InterfaceReflector:
    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.types = TypeReflector(index)
        self._limits = LimitUsageReflector(index, self.types)
        self._locator = EntryPointLocator(index)
        self._size_constant_id = stages.find_workgroup_size_constant(index)

    @cached_property
    def bindings(self) -> dict[int, Binding]:
        """Keyed by variable id, and ordered by set and binding number."""
        return dict(sorted(self._read_resources(read_binding).items(), key=lambda item: item[1].slot))

    @cached_property
    def push_constants(self) -> dict[int, model.PushConstants]:
        return self._read_resources(read_push_constants)

    def _read_resources[Resource](self, read_resource: Callable[..., Resource | None]) -> dict[int, Resource]:
        resources = (read_resource(self.index, self.types, variable) for variable in self.index.variables.values())
        return {variable_id: value for variable_id, value in zip(self.index.variables, resources, strict=True) if value}

    @cached_property
    def spec_constants(self) -> dict[int, SpecConstant]:
        return read_spec_constants(self.index, self.types)

    def reflect_entry_point(self, entry_point: EntryPoint) -> EntryPointInfo:
        """Fill every field except `capabilities`."""
        index = self.index
        used_ids = dict.fromkeys(index.get_used_variables(entry_point))
        # Below SPIR-V 1.4, the interface lists only inputs and outputs.
        listed_ids = dict.fromkeys(filter(index.variables.__contains__, entry_point.interface))
        variable_ids = used_ids | listed_ids
        workgroup_size = stages.read_workgroup_size(index, self.types, entry_point, self._size_constant_id)
        workgroup_variables, workgroup_memory = self._reflect_workgroup_memory(used_ids)
        info = EntryPointInfo(
            name=entry_point.name,
            execution_model=get_enumerant_name("ExecutionModel", entry_point.model),
            id=entry_point.function,
            workgroup_size=workgroup_size,
            inputs=self._reflect_variables(listed_ids, StorageClass.Input),
            outputs=self._reflect_variables(listed_ids, StorageClass.Output),
            push_constants=next(filter(None, map(self.push_constants.get, variable_ids)), None),
            bindings=tuple(
                replace(binding, used=variable_id in used_ids)
                for variable_id, binding in self.bindings.items()
                if variable_id in variable_ids
            ),
            spec_constants=self._find_used_spec_constants(entry_point, has_workgroups=bool(workgroup_size)),
            workgroup_variables=workgroup_variables,
            workgroup_memory=workgroup_memory,
            execution_modes=stages.read_execution_modes(self.types, entry_point),
            interface_ids=entry_point.interface,
            source=self._locator.find_declaration(entry_point),
        )
        return replace(info, limit_usage=self._limits.measure_usage(entry_point, info))

    def reflect_graphs(self) -> Iterator[EntryPointInfo]:
        """Yield the entry points of SPV_ARM_graph. They have no execution model, so it is reported as "GraphARM"."""
        for _, graph_id, *words in filter_by_opcode(self.index.sections.globals, Op.GraphEntryPointARM):
            interface_ids = tuple(words[find_string_end(words, 0) :])
            bindings = tuple(binding for variable_id, binding in self.bindings.items() if variable_id in interface_ids)
            yield EntryPointInfo(
                name=decode_string(words),
                execution_model="GraphARM",
                id=graph_id,
                bindings=bindings,
                interface_ids=interface_ids,
            )

    def _reflect_variables(self, variable_ids: Iterable[int], storage_class: int) -> tuple[InterfaceVariable, ...]:
        """Return the variables in `storage_class`, ordered by location, with built-ins last."""
        variables = [
            variable
            for _, _, variable_id, variable_class, *_ in map(self.index.variables.__getitem__, variable_ids)
            if variable_class == storage_class
            for variable in stages.read_interface_variable(self.index, self.types, variable_id)
        ]
        return tuple(sorted(variables, key=lambda item: (item.location is None, item.slot)))

    def _find_used_spec_constants(self, entry_point: EntryPoint, *, has_workgroups: bool) -> tuple[SpecConstant, ...]:
        if not self.spec_constants:
            return ()
        index, function_ids = self.index, self.index.build_call_tree(entry_point.function)
        roots = [*(index.globals.keys() & index.get_used_ids(function_id)) for function_id in function_ids]
        roots += [*operands for opcode, _, _, *operands in entry_point.modes if opcode == Op.ExecutionModeId]
        if self._size_constant_id is not None and has_workgroups:
            roots.append(self._size_constant_id)
        reachable_ids = index.find_reachable_globals([*roots, *entry_point.interface])
        return tuple(constant for result_id, constant in self.spec_constants.items() if result_id in reachable_ids)

    def _reflect_workgroup_memory(self, variable_ids: Iterable[int]) -> tuple[tuple[SharedVariable, ...], int]:
        index, types = self.index, self.types
        variables, non_block_type_ids, max_block_size = [], [], 0
        for variable in map(index.variables.__getitem__, variable_ids):
            _, _, variable_id, storage_class, *_ = variable
            if storage_class != StorageClass.Workgroup or (type_id := types.get_variable_type(variable)) is None:
                continue
            # Blocks have an explicit layout and all alias the same memory.
            if Decoration.Block in index.get_decorations(type_id):
                size = types.get_layout(type_id).size
                max_block_size = max(max_block_size, size)
            else:
                size, _ = types.get_size_and_alignment(type_id)
                non_block_type_ids.append(type_id)
            variables.append(SharedVariable(index.names.get(variable_id, ""), types.format_name(type_id), size))
        non_block_size, _ = types.compute_sequence_layout(non_block_type_ids)
        return tuple(variables), max_block_size + non_block_size
