"""Restores the pointer offsets that the backend has merged into an access chain which cannot express them.

The backend offsets an access chain by adding the element count to its last index. That is wrong if the index selects
a struct member, or if the sum exceeds the array, as for a field that overlaps another variant's. A constant sum is
folded, so the result equals a field access, and only the backend's trace distinguishes the two.
"""

from collections.abc import Iterator, Sequence

from rgpu_core.compile.legalize.chain_trace import ChainEvent, ChainTrace
from rgpu_core.compile.legalize.layout import TypeLayout
from rgpu_core.compile.legalize.zombies import encode_zombie
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_result_id

_OFFSET_ERROR = "cannot offset a pointer to an arbitrary element"
_AMBIGUITY_ERROR = (
    "cannot determine which field this access refers to, because it may index an array that overlaps other fields: "
    "copy the array to a local variable and index the copy, or use a struct instead of the enum or union"
)


class MergedChains:
    """Analyzes one object file. `suspect_ids` are the chains that are wrong if the backend has merged them."""

    def __init__(self, data: bytes) -> None:
        self._index = index = ModuleIndex(Module.from_bytes(data, "object file"))
        self._layout = TypeLayout(index)
        self._chains: dict[int, Instruction] = {}
        # The largest constant that each value is tested to be less than, as in a bounds check.
        self._upper_bounds: dict[int, int] = {}
        for body in index.sections.functions:
            for instruction in body:
                if instruction[0] in ACCESS_CHAIN_OPCODES:
                    self._chains[get_result_id(instruction)] = instruction
                elif instruction[0] == Op.ULessThan:
                    _, _, _, value, limit = instruction
                    bound = index.get_constant_bits(limit) or 0
                    self._upper_bounds[value] = max(bound, self._upper_bounds.get(value, 0))
        self.suspect_ids = set(filter(self._is_suspect, self._chains))

    def restore_offsets(self, trace: ChainTrace) -> bytes | None:
        """Return the corrected object, or None if it is correct. A suspect that `trace` lacks is an error."""
        builder = ModuleBuilder(self._index)
        bodies = [
            list(self._rewrite_function(builder, body, trace.events.get(get_result_id(body[0]))))
            for body in self._index.sections.functions
        ]
        if bodies == list(map(list, self._index.sections.functions)):
            return None
        builder.sections.functions = bodies
        return builder.build_module().to_bytes()

    def _list_containers(self, chain_id: int) -> list[int]:
        """Return the type that each index selects from, including the indices of the chains that are its base."""
        layout, (_, _, _, base, *indices) = self._layout, self._chains[chain_id]
        types = [*(self._list_containers(base) if base in self._chains else ()), layout.get_pointee_type(base)]
        for index_id in indices[:-1]:
            match layout.definitions[types[-1]]:
                case (Op.TypeStruct, _, *member_types):
                    types.append(member_types[layout.get_signed_constant(index_id) or 0])
                case (_, _, element_type, *_):
                    types.append(element_type)
        return types

    def _list_origins(self, chain_id: int) -> list[int]:
        """Return the indices of the members that the chain may have selected before a merge."""
        members, pointee = self._layout.get_members(self._get_container(chain_id)), self._get_pointee(chain_id)
        return [index for index, member in enumerate(members) if member.type_id == pointee]

    def _get_container(self, chain_id: int) -> int:
        return self._list_containers(chain_id)[-1]

    def _get_pointee(self, chain_id: int) -> int:
        return self._layout.get_pointee_type(chain_id)

    def _get_last_index(self, chain_id: int) -> int | None:
        return self._index.get_constant_bits(self._chains[chain_id][-1])

    def _is_suspect(self, chain_id: int) -> bool:
        layout, types, value = self._layout, self._list_containers(chain_id), self._get_last_index(chain_id)
        in_enum = any(map(layout.is_enum, types))
        if sequence := layout.get_sequence(types[-1]):
            # A cast of a struct or a union to an array selects its first element with several indices.
            _, _, _, _, *indices = self._chains[chain_id]
            if not (sequence.length and (in_enum or len(indices) > 1)):
                return False
            match layout.definitions[self._chains[chain_id][-1]]:
                case (Op.IAdd, _, _, start, count):
                    return (layout.get_signed_constant(start) or 0) + self._upper_bounds.get(count, 0) > sequence.length
            return (value or 0) >= sequence.length
        members, origins = layout.get_members(types[-1]), self._list_origins(chain_id)
        if value is None or value not in origins:
            # `compute_chain_offset` restores an offset from the only member of a scalar type.
            return bool(origins) and layout.compute_chain_offset(self._chains[chain_id]) is None
        # Outside an enum, the backend creates the original chain just before the merge, and then removes it.
        previous_id = chain_id - 2 if chain_id - 1 in self._index.globals else chain_id - 1
        size = min(layout.get_possible_sizes(self._get_pointee(chain_id)), default=0)
        return (in_enum or previous_id not in layout.definitions) and any(
            members[value].offset != members[origin].offset + (value - origin) * size
            for origin in origins
            if origin < value
        )

    def _rewrite_function(
        self, builder: ModuleBuilder, body: Sequence[Instruction], events: Sequence[ChainEvent] | None
    ) -> Iterator[Instruction]:
        has_suspects = not self.suspect_ids.isdisjoint(map(get_result_id, body))
        counts = self._match_events(body, events) if has_suspects and events is not None else {}
        for instruction in body:
            if (result := get_result_id(instruction)) not in self.suspect_ids or counts.get(result) == {0}:
                yield instruction
                continue
            opcode, type_id, _, base, *indices = instruction
            if not (terms := self._split_index(builder, result, counts.get(result, set()), events)):
                # The linker may remove a chain before it reports errors, and an undefined pointer has no target.
                builder.sections.annotations.append(encode_zombie(result, _AMBIGUITY_ERROR))
                yield (Op.Undef, type_id, result)
                continue
            (index_id, *count_ids), pointer = terms, builder.allocate_id()
            yield (opcode, type_id, pointer, base, *indices[:-1], index_id)
            for position, count_id in enumerate(count_ids, 1):
                source, pointer = pointer, result if position == len(count_ids) else builder.allocate_id()
                builder.sections.annotations.append(encode_zombie(pointer, _OFFSET_ERROR))
                yield (Op.InBoundsPtrAccessChain, type_id, pointer, source, count_id)

    def _split_index(
        self, builder: ModuleBuilder, chain_id: int, counts: set[int], events: Sequence[ChainEvent] | None
    ) -> list[int]:
        """Return the ids of the original last index and of the counts added to it, or nothing if they are ambiguous."""
        layout, index_id, count_ids = self._layout, self._chains[chain_id][-1], list[int]()
        if layout.get_sequence(container := self._get_container(chain_id)):
            return [builder.declare_uint_constant(0), index_id]
        while layout.get_opcode(index_id) == Op.IAdd:
            _, _, _, index_id, count_id = layout.definitions[index_id]
            count_ids.append(count_id)
        origin, origins = self._index.get_constant_bits(index_id), self._list_origins(chain_id)
        if origin is None or events is None or not (count_ids or len(counts) == 1):
            return []
        if not count_ids:
            origin, count_ids = origin - min(counts), [builder.declare_uint_constant(min(counts))]
        # The original chain may itself be the result of a merge, unless that had to start at the tag.
        earlier_origins = {origin - count for event in events if (count := self._compute_count(chain_id, event))}
        payload_origins = (
            index for index in origins if self._index.member_names.get((container, index)) != "discriminant"
        )
        if origin not in origins or earlier_origins.intersection(payload_origins):
            return []
        return [builder.declare_uint_constant(origin), *count_ids]

    def _compute_count(self, chain_id: int, event: ChainEvent) -> int:
        """Return the element count that `event` would have merged into the chain, or 0 if there is none."""
        pointee = self._get_pointee(chain_id)
        size = min(self._layout.get_possible_sizes(pointee), default=self._layout.get_extent(pointee))
        return event.merged_offset // size if size and event.merged_offset % size == 0 else 0

    def _matches_event(self, chain_id: int, event: ChainEvent) -> bool:
        if event.merged_offset:
            return 0 < self._compute_count(chain_id, event) <= (self._get_last_index(chain_id) or 0)
        _, _, _, _, *indices = self._chains[chain_id]
        if tuple(map(self._index.get_constant_bits, indices)) != event.indices:
            return False
        is_struct = bool(self._layout.get_members(self._get_container(chain_id)))
        return not is_struct or event.indices[-1] in self._list_origins(chain_id)

    def _match_events(self, body: Sequence[Instruction], events: Sequence[ChainEvent]) -> dict[int, set[int]]:
        """Return the counts that may have been merged into each constant chain. A count of 0 is a field access."""
        # The backend allocates ids in ascending order, so these chains are a subsequence of the events.
        chain_ids = sorted(filter(self._has_event, map(get_result_id, body)))
        if not any(event.merged_offset for event in events):
            return {chain_id: {0} for chain_id in chain_ids}
        first_positions = self._find_positions(chain_ids, events, iter(range(len(events))))
        last_positions = self._find_positions(chain_ids[::-1], events, reversed(range(len(events))))[::-1]
        if -1 in first_positions:
            return {}
        return {
            chain_id: {
                self._compute_count(chain_id, event)
                for event in events[first : last + 1]
                if self._matches_event(chain_id, event)
            }
            for chain_id, first, last in zip(chain_ids, first_positions, last_positions, strict=True)
        }

    def _has_event(self, chain_id: int) -> bool:
        """Casts emit chains with an offset of 0, and `asm!` emits OpAccessChain. Neither is traced."""
        if chain_id not in self._chains or not (value := self._get_last_index(chain_id)):
            return False
        members = self._layout.get_members(self._get_container(chain_id))
        is_traced = self._chains[chain_id][0] == Op.InBoundsAccessChain or chain_id in self.suspect_ids
        return is_traced and (value >= len(members) or members[value].offset > 0)

    def _find_positions(
        self, chain_ids: Sequence[int], events: Sequence[ChainEvent], positions: Iterator[int]
    ) -> list[int]:
        """Assign each chain the next of `positions` whose event matches it, or -1."""
        return [
            next((position for position in positions if self._matches_event(chain_id, events[position])), -1)
            for chain_id in chain_ids
        ]
