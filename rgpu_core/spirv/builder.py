"""Module editing: id allocation and deduplicated declarations of types and constants."""

from collections.abc import Iterable

from rgpu_core.spirv.grammar import CAPABILITIES, OPCODES_WITH_RESULT_TYPE, RESULT_POSITION, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import MAX_ID_BOUND, Instruction, Module
from rgpu_core.spirv.operands import decode_string, encode_string

_REUSABLE_VALUE_OPCODES = frozenset(
    {Op.Constant, Op.ConstantTrue, Op.ConstantFalse, Op.ConstantComposite, Op.ConstantNull, Op.Undef}
)
_AGGREGATE_TYPE_OPCODES = frozenset({Op.TypeStruct, Op.TypeArray, Op.TypeRuntimeArray})


def encode_capability(name: str) -> Instruction:
    return (Op.Capability, CAPABILITIES[name].value)


def encode_extension(name: str) -> Instruction:
    return (Op.Extension, *encode_string(name))


def encode_entry_point(model: int, function: int, name: str, interface: Iterable[int]) -> Instruction:
    return (Op.EntryPoint, model, function, *encode_string(name), *interface)


class ModuleBuilder:
    """A mutable copy of a module. A pass edits the lists in `sections`, then calls `build_module`.

    New globals are appended to `sections.globals`. To insert a global earlier, clear that list, call
    `invalidate_global_cache`, and append the original globals again in order.
    """

    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.sections = index.sections.copy()
        self.bound = index.module.bound
        self._ids_by_content: dict[Instruction, int] = {}
        self._cached_global_count = 0

    def build_module(self) -> Module:
        return self.index.module.replace_instructions(self.sections.flatten_instructions(), bound=self.bound)

    def allocate_id(self) -> int:
        # Checked on allocation, because a polyfill can expand a small module without limit.
        if self.bound >= MAX_ID_BOUND:
            raise self.index.create_error(f"the result would need more than {MAX_ID_BOUND} ids")
        self.bound += 1
        return self.bound - 1

    def invalidate_global_cache(self) -> None:
        """Required after modifying or removing globals, but not after appending them."""
        self._ids_by_content.clear()
        self._cached_global_count = 0

    def declare_global(self, opcode: int, *operands: int) -> int:
        """Return the id of an equal, undecorated type or constant, adding it if none exists.

        `operands` omits the result id: `declare_global(Op.TypeInt, 32, 0)`.
        """
        for declaration in self.sections.globals[self._cached_global_count :]:
            position = RESULT_POSITION.get(declaration[0])
            if position and self._is_reusable(declaration, result_id := declaration[position]):
                self._ids_by_content.setdefault(declaration[:position] + declaration[position + 1 :], result_id)
        content = (opcode, *operands)
        if content not in self._ids_by_content:
            self._ids_by_content[content] = self.add_global(opcode, *operands)
        self._cached_global_count = len(self.sections.globals)
        return self._ids_by_content[content]

    def _is_reusable(self, declaration: Instruction, result_id: int) -> bool:
        """Return whether `declaration` is fully identified by its opcode and operands."""
        opcode, index = declaration[0], self.index
        if opcode in OPCODES_WITH_RESULT_TYPE:
            return opcode in _REUSABLE_VALUE_OPCODES and not index.get_decorations(result_id)
        if opcode not in _AGGREGATE_TYPE_OPCODES:
            return opcode != Op.TypePointer or not index.get_decorations(result_id)
        # An aggregate that is not in the index came from `add_global`, and the pass may decorate it.
        if result_id not in index.globals or index.get_decorations(result_id):
            return False
        _, _, *member_type_ids = declaration
        members = range(len(member_type_ids) if opcode == Op.TypeStruct else 0)
        return not any(index.get_decorations(result_id, member) for member in members)

    def add_global(self, opcode: int, *operands: int) -> int:
        """Add a variable, or a type to be decorated, without deduplication. `operands` omits the result id."""
        result_id = self.allocate_id()
        content = (opcode, *operands)
        position = RESULT_POSITION[opcode]
        self.sections.globals.append((*content[:position], result_id, *content[position:]))
        return result_id

    def declare_uint_type(self, width: int = 32) -> int:
        return self.declare_global(Op.TypeInt, width, 0)

    def declare_uint_constant(self, value: int) -> int:
        """Return the id of the u32 constant with the low 32 bits of `value`."""
        return self.declare_global(Op.Constant, self.declare_uint_type(), value & 0xFFFFFFFF)

    def add_decoration(self, target: int, decoration: int, *operands: int) -> None:
        self.sections.annotations.append((Op.Decorate, target, decoration, *operands))

    def add_name(self, target: int, name: str) -> None:
        self.sections.names.append((Op.Name, target, *encode_string(name)))

    def import_instruction_set(self, name: str = "GLSL.std.450") -> int:
        """Return the id of the extended instruction set `name`, importing it if necessary."""
        for _, set_id, *name_words in self.sections.imports:
            if decode_string(name_words) == name:
                return set_id
        set_id = self.allocate_id()
        self.sections.imports.append((Op.ExtInstImport, set_id, *encode_string(name)))
        return set_id
