"""Appends instructions and blocks to a function, and declares types in which each pointer is an address."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence

from rgpu_core.compile.legalize.layout import TypeLayout, UnsupportedAccessError
from rgpu_core.compile.legalize.zombies import encode_zombie
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op, StorageClass
from rgpu_core.spirv.module import Instruction

# The debug instructions of rust-gpu's private instruction set. Their effect ends with the block.
_SET_LOCATION, _CLEAR_LOCATION, _PUSH_FRAME, _POP_FRAME = range(4)


class Declarations:
    """`zombies` maps each id that the backend could not translate to the reason."""

    def __init__(self, layout: TypeLayout, zombies: Mapping[int, str]) -> None:
        self.layout, self.zombies = layout, zombies
        self.builder = ModuleBuilder(layout.index)
        self.uint_type, self.bool_type = self.get_uint_type(4), self.builder.declare_global(Op.TypeBool)
        self._converted_ids: dict[int, int] = {}

    def clear_conversions(self) -> None:
        """Required after an enum has gained a member."""
        self._converted_ids.clear()

    def get_uint_type(self, byte_count: int) -> int:
        type_id = self.builder.declare_uint_type(8 * byte_count)
        self.layout.definitions.setdefault(type_id, (Op.TypeInt, type_id, 8 * byte_count, 0))
        return type_id

    def get_pointer_type(self, pointee_type: int) -> int:
        """The linker infers the storage class."""
        return self.builder.declare_global(Op.TypePointer, StorageClass.Generic, self.convert_global(pointee_type))

    def mark_zombie(self, result_id: int, reason: str) -> int:
        self.builder.sections.annotations.append(encode_zombie(result_id, reason))
        return result_id

    def convert_global(self, global_id: int) -> int:
        """Return the equivalent of a type or a constant in which each pointer is a `u32`."""
        if global_id not in self._converted_ids:
            self._converted_ids[global_id] = self._declare_converted(global_id)
        return self._converted_ids[global_id]

    def _declare_converted(self, global_id: int) -> int:
        builder, convert = self.builder, self.convert_global
        match self.layout.definitions[global_id]:
            case (Op.TypePointer, *_):
                return self.uint_type
            case (Op.TypeStruct, *_):
                member_types = [member.type_id for member in self.layout.get_members(global_id)]
                if (converted := list(map(convert, member_types))) != member_types:
                    return builder.declare_global(Op.TypeStruct, *converted)
            case (Op.TypeArray | Op.TypeRuntimeArray as opcode, _, element, *length) if convert(element) != element:
                return builder.declare_global(opcode, convert(element), *length)
            case (Op.Undef | Op.ConstantNull | Op.ConstantComposite | Op.Variable as opcode, type_id, _, *operands):
                if (new_type := convert(type_id)) == type_id:
                    return global_id
                is_extended = opcode == Op.ConstantComposite and type_id in self.layout.added_members
                if global_id in self.zombies or opcode == Op.Variable or is_extended:
                    reason = self.zombies.get(global_id, "unsupported constant that contains a pointer")
                    return self.mark_zombie(builder.add_global(Op.Undef, new_type), reason)
                if opcode == Op.ConstantNull and new_type == self.uint_type:
                    return builder.declare_uint_constant(0)
                return builder.declare_global(opcode, new_type, *map(convert, operands))
        return global_id


class Emitter:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations, self._builder = declarations, declarations.builder
        self.code: list[Instruction] = []
        self.label = 0
        imports = declarations.layout.index.imports
        self._debug_sets = {set_id for set_id, name in imports.items() if name.startswith("Rust.")}
        # The debug instructions in effect: for each inlined call its location and frame, then the current location.
        self._debug_state: list[Instruction] = []

    def append(self, instruction: Instruction) -> None:
        self.code.append(instruction)
        match instruction:
            case (Op.Label, label):
                self.label, self._debug_state = label, []
            case (Op.ExtInst, _, _, set_id, number, *_) if set_id in self._debug_sets and number <= _POP_FRAME:
                state = self._debug_state
                if number != _PUSH_FRAME and state and _get_debug_number(state[-1]) != _PUSH_FRAME:
                    state.pop()
                if number != _POP_FRAME:
                    state.append(instruction)
                elif state:
                    state.pop()

    @contextlib.contextmanager
    def discard_on_error(self) -> Iterator[None]:
        """Remove the code of a failed translation, which may branch to a block that was never emitted."""
        length, label = len(self.code), self.label
        try:
            yield
        except UnsupportedAccessError:
            self.code[length:], self.label = [], label
            raise

    def emit(self, opcode: int, type_id: int, *operands: int) -> int:
        result = self._builder.allocate_id()
        self.code.append((opcode, type_id, result, *operands))
        return result

    def emit_uint(self, opcode: int, value: int, constant: int) -> int:
        """Apply an arithmetic `opcode` to a `u32` and a constant."""
        if constant == (0 if opcode in (Op.IAdd, Op.ISub) else 1) and opcode != Op.UMod:
            return value
        return self.emit(opcode, self.declarations.uint_type, value, self._builder.declare_uint_constant(constant))

    def emit_cases(self, cases: Sequence[tuple[Callable[[], int], Callable[[], int]]], type_id: int) -> int:
        """Run the first case whose condition holds, or else the last, and return its value if `type_id` is nonzero.

        Each case is a function that emits its condition and one that emits its code.
        """
        *conditional_cases, (_, emit_last) = cases
        if not conditional_cases:
            return emit_last()
        allocate_id, debug_state = self._builder.allocate_id, list(self._debug_state)
        merge_label, incoming = allocate_id(), list[int]()
        for emit_condition, emit_code in conditional_cases:
            case_label, next_label = allocate_id(), allocate_id()
            self._continue_in_block(
                (Op.BranchConditional, emit_condition(), case_label, next_label), case_label, debug_state
            )
            incoming += (emit_code(), self.label)
            self._continue_in_block((Op.Branch, merge_label), next_label, debug_state)
        incoming += (emit_last(), self.label)
        result = allocate_id() if type_id else 0
        phis = [(Op.Phi, type_id, result, *incoming)] if type_id else []
        self._continue_in_block((Op.Branch, merge_label), merge_label, debug_state, phis)
        return result

    def _continue_in_block(
        self, terminator: Instruction, label: int, debug_state: Sequence[Instruction], phis: Sequence[Instruction] = ()
    ) -> None:
        for _, void_type, _, set_id, number, *_ in debug_state:
            if number == _PUSH_FRAME:
                self.emit(Op.ExtInst, void_type, set_id, _POP_FRAME)
        self.code += (terminator, (Op.Label, label), *phis)
        for opcode, void_type, _, *operands in debug_state:
            self.emit(opcode, void_type, *operands)
        self.label = label


def _get_debug_number(instruction: Instruction) -> int:
    _, _, _, _, number, *_ = instruction
    return number
