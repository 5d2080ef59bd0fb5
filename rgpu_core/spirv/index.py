"""Lookup tables over a module's definitions and references. Each table is computed on first use."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property

from msgspec import Struct

from rgpu_core.base.errors import InputError
from rgpu_core.spirv import grammar, operands
from rgpu_core.spirv.grammar import OPCODES_WITH_RESULT_TYPE, RESULT_POSITION, ExecutionMode, MemoryModel, Op
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import collect_operand_ids, decode_string, find_string_end, get_bit_width, get_result_id
from rgpu_core.spirv.sections import ModuleSections, format_byte_offset, split_sections
from rgpu_core.spirv.targets import OPENGL_4_5, SPV_TARGETS, VULKAN_TARGETS, Target

# Maps a decoration to its operand words.
type Decorations = Mapping[int, tuple[int, ...]]

MAX_ENTRY_POINTS = 4096
# Exceeds the number of decorations in the grammar.
MAX_GROUP_DECORATIONS = 256

# The extended instruction sets whose operands are all ids, as the core grammar assumes.
_ID_ONLY_SET_PREFIXES = ("GLSL.std.450", "NonSemantic.", "SPV_AMD_")


class EntryPoint(Struct, frozen=True):
    model: int
    function: int
    name: str
    interface: tuple[int, ...]
    # OpExecutionMode and OpExecutionModeId instructions.
    modes: tuple[Instruction, ...]
    instruction: Instruction


class SpirvFunction(Struct, frozen=True):
    id: int
    # As in `ModuleSections.functions`, so an OpLine may precede the OpFunction.
    instructions: list[Instruction]
    # In order of first call.
    callees: tuple[int, ...]


class DefinitionTable(dict[int, Instruction]):
    """Raises InputError instead of KeyError for an undefined id, because the module is then malformed."""

    module_name: str

    def __missing__(self, result_id: int) -> Instruction:
        raise InputError(f"{self.module_name}: %{result_id} is used and never defined")


def _index_by_result_id(instructions: Iterable[Instruction]) -> dict[int, Instruction]:
    get_position = RESULT_POSITION.get
    return {
        instruction[position]: instruction for instruction in instructions if (position := get_position(instruction[0]))
    }


class ModuleIndex:
    """All results are cached and must not be modified. `ModuleBuilder` provides mutable copies."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._used_ids: dict[int, set[int]] = {}
        self._used_variables: dict[int, list[int]] = {}

    def create_error(self, cause: str) -> InputError:
        return InputError(f"{self.module.name}: {cause}")

    @cached_property
    def sections(self) -> ModuleSections:
        return split_sections(self.module)

    @cached_property
    def opcodes(self) -> frozenset[int]:
        return frozenset([instruction[0] for instruction in self.module.instructions])

    @cached_property
    def capabilities(self) -> tuple[str, ...]:
        """The declared capabilities, excluding those that they imply."""
        names = (grammar.get_enumerant_name("Capability", value) for _, value, *_ in self.sections.capabilities)
        return tuple(dict.fromkeys(names))

    @cached_property
    def extensions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(decode_string(name) for _, *name in self.sections.extensions))

    @cached_property
    def imports(self) -> dict[int, str]:
        return {set_id: decode_string(name) for _, set_id, *name in self.sections.imports}

    @cached_property
    def debug_imports(self) -> frozenset[int]:
        """The ids of the imported debug information instruction sets."""
        return frozenset(set_id for set_id, name in self.imports.items() if ".DebugInfo" in name)

    @cached_property
    def memory_model(self) -> int:
        for instruction in self.sections.memory_model:
            match instruction:
                case (Op.MemoryModel, _, memory_model, *_):
                    return memory_model
        raise self.create_error("the module has no OpMemoryModel, so it is truncated or incomplete")

    @cached_property
    def inferred_target(self) -> Target:
        """The first target that matches the module's SPIR-V version and declarations."""
        version = _, minor = self.module.version
        if version > SPV_TARGETS[-1].spirv_version:
            raise self.create_error(f"SPIR-V 1.{minor} is newer than any version that this release supports")
        modes = (mode for _, _, mode, *_ in self.sections.execution_modes)
        if minor == 0 and ExecutionMode.OriginLowerLeft in modes:
            return OPENGL_4_5
        is_universal = self.memory_model in (MemoryModel.Simple, MemoryModel.OpenCL) or "Linkage" in self.capabilities
        candidates = SPV_TARGETS if is_universal else (*VULKAN_TARGETS, *SPV_TARGETS)
        return next(target for target in candidates if target.spirv_version == version)

    @cached_property
    def entry_points(self) -> tuple[EntryPoint, ...]:
        if len(self.sections.entry_points) > MAX_ENTRY_POINTS:
            raise self.create_error(f"the module has more than {MAX_ENTRY_POINTS} entry points")
        mode_lists: dict[int, list[Instruction]] = {}
        for instruction in self.sections.execution_modes:
            _, function_id, *_ = instruction
            mode_lists.setdefault(function_id, []).append(instruction)
        modes_by_function = {function_id: tuple(modes) for function_id, modes in mode_lists.items()}
        entry_points = []
        for instruction in self.sections.entry_points:
            _, model, function_id, *words = instruction
            interface, modes = tuple(words[find_string_end(words, 0) :]), modes_by_function.get(function_id, ())
            entry_points.append(EntryPoint(model, function_id, decode_string(words), interface, modes, instruction))
        return tuple(entry_points)

    @cached_property
    def definitions(self) -> DefinitionTable:
        """Maps every result id, global or local, to its instruction."""
        definitions = DefinitionTable(_index_by_result_id(self.module.instructions))
        definitions.module_name = self.module.name
        if (max_id := max(definitions, default=-1)) >= self.module.bound:
            raise self.create_error(f"%{max_id} is not below the id bound, {self.module.bound}")
        return definitions

    @cached_property
    def globals(self) -> dict[int, Instruction]:
        """Types, constants and global variables by id, in module order."""
        return _index_by_result_id(self.sections.globals)

    def get_value_type(self, value_id: int) -> Instruction:
        """Return the declaration of the type of `value_id`."""
        opcode, type_id = self.definitions[value_id][:2]
        if opcode not in OPCODES_WITH_RESULT_TYPE:
            raise self.create_error(f"%{value_id} is used as a value, but {grammar.get_opcode_name(opcode)} defines it")
        return self.definitions[type_id]

    def get_constant_bits(self, value_id: int, *, include_spec_constants: bool = False) -> int | None:
        """Return the bits of a scalar constant, or None. A specialization constant evaluates to its default."""
        match self.globals.get(value_id):
            case None:
                return None
            case (Op.Constant, _, _, bits):
                return bits
            case (Op.SpecConstant | Op.SpecConstantTrue | Op.SpecConstantFalse, *_) if not include_spec_constants:
                return None
            case (Op.Constant | Op.SpecConstant, _, _, low_word, *high_words):
                return low_word | next(iter(high_words), 0) << 32
            case (Op.ConstantTrue | Op.SpecConstantTrue, *_):
                return 1
            case (Op.ConstantFalse | Op.SpecConstantFalse | Op.ConstantNull, *_):
                return 0
        return None

    @cached_property
    def wide_selectors(self) -> frozenset[int]:
        """The 64-bit selectors of OpSwitch instructions, which are required to decode their case literals."""
        switch = Op.Switch
        switches = [instruction for instruction in self.module.instructions if instruction[0] == switch]
        selector_ids = {selector_id for _, selector_id, *_ in switches}
        return frozenset(value_id for value_id in selector_ids if get_bit_width(self.get_value_type(value_id)) == 64)

    @cached_property
    def names(self) -> dict[int, str]:
        return {target: decode_string(name) for opcode, target, *name in self.sections.names if opcode == Op.Name}

    @cached_property
    def member_names(self) -> dict[tuple[int, int], str]:
        instructions = [instruction for instruction in self.sections.names if instruction[0] == Op.MemberName]
        return {(struct_id, member): decode_string(name) for _, struct_id, member, *name in instructions}

    @cached_property
    def strings(self) -> dict[int, str]:
        instructions = [instruction for instruction in self.sections.sources if instruction[0] == Op.String]
        return {string_id: decode_string(text) for _, string_id, *text in instructions}

    @cached_property
    def _decorations(self) -> dict[int | tuple[int, int], dict[int, tuple[int, ...]]]:
        by_target: dict[int | tuple[int, int], dict[int, tuple[int, ...]]] = {}
        for opcode, target, *arguments in self.sections.annotations:
            if opcode in (Op.Decorate, Op.DecorateId, Op.DecorateString):
                decoration, *values = arguments
                by_target.setdefault(target, {})[decoration] = tuple(values)
            elif opcode in (Op.MemberDecorate, Op.MemberDecorateIdEXT, Op.MemberDecorateString):
                member, decoration, *values = arguments
                by_target.setdefault((target, member), {})[decoration] = tuple(values)
            elif opcode in (Op.GroupDecorate, Op.GroupMemberDecorate):
                group = by_target.get(target, {})
                if len(group) > MAX_GROUP_DECORATIONS:
                    raise self.create_error(f"the group %{target} has more than {MAX_GROUP_DECORATIONS} decorations")
                members = zip(arguments[::2], arguments[1::2], strict=False)
                for group_target in arguments if opcode == Op.GroupDecorate else members:
                    by_target.setdefault(group_target, {}).update(group)
        return by_target

    def get_decorations(self, target: int, member: int | None = None) -> Decorations:
        """Return the decorations of `target`, or of its struct member `member`, with decoration groups resolved."""
        return self._decorations.get(target if member is None else (target, member), {})

    def get_decoration_value(self, target: int, decoration: int, member: int | None = None) -> int | None:
        """Return the first operand of a decoration such as `Decoration.Binding`, or None."""
        return next(iter(self.get_decorations(target, member).get(decoration, ())), None)

    def find_decorated_ids(self, decoration: int) -> set[int]:
        targets = (target for target, decorations in self._decorations.items() if decoration in decorations)
        return {target for target in targets if isinstance(target, int)}

    @cached_property
    def functions(self) -> dict[int, SpirvFunction]:
        functions, function_call = {}, Op.FunctionCall
        for body in self.sections.functions:
            function_id = next(get_result_id(instruction) for instruction in body if instruction[0] == Op.Function)
            if function_id in functions:
                raise self.create_error(f"the function %{function_id} is defined twice")
            calls = [instruction for instruction in body if instruction[0] == function_call]
            callees = dict.fromkeys([callee_id for _, _, _, callee_id, *_ in calls])
            functions[function_id] = SpirvFunction(function_id, body, tuple(callees))
        return functions

    def build_call_tree(self, root: int) -> dict[int, int | None]:
        """Map each function reachable from `root`, in breadth-first order, to its caller on a shortest path."""
        callers: dict[int, int | None] = {root: None}
        queue = [root]
        for caller in queue:
            if caller not in self.functions:
                raise self.create_error(f"%{caller} is used as a function, but no OpFunction defines it")
            for callee in self.functions[caller].callees:
                if callee not in callers:
                    callers[callee] = caller
                    queue.append(callee)
        return callers

    def get_used_ids(self, function: int) -> Set[int]:
        """Return the ids that `function` references directly."""
        if function not in self._used_ids:
            self._used_ids[function] = collect_operand_ids(self.functions[function].instructions, self.wide_selectors)
        return self._used_ids[function]

    def find_reachable_globals(self, roots: Iterable[int]) -> set[int]:
        """Return the globals among `roots` and every global that they reference, transitively."""
        reachable_ids: set[int] = set()
        pending_ids = list(roots)
        while pending_ids:
            global_id = pending_ids.pop()
            if global_id not in reachable_ids and global_id in self.globals:
                reachable_ids.add(global_id)
                pending_ids += operands.get_operand_ids(self.globals[global_id], ())
        return reachable_ids

    def get_used_variables(self, entry_point: EntryPoint) -> list[int]:
        """Return the global variables that `entry_point` statically uses, in module order."""
        root = entry_point.function
        if root not in self._used_variables:
            used_ids = {*(self.variables.keys() & self.get_used_ids(callee)) for callee in self.build_call_tree(root)}
            self._used_variables[root] = sorted(used_ids, key=self._variable_order.__getitem__)
        return self._used_variables[root]

    @cached_property
    def _variable_order(self) -> dict[int, int]:
        return {variable_id: position for position, variable_id in enumerate(self.variables)}

    @cached_property
    def variables(self) -> dict[int, Instruction]:
        """The global variables by id."""
        opcodes = (Op.Variable, Op.UntypedVariableKHR)
        return {result_id: declaration for result_id, declaration in self.globals.items() if declaration[0] in opcodes}

    def require_rewritable(self) -> None:
        """Raise InputError if some id operands cannot be located, because a pass would leave them dangling."""
        for name in self.imports.values():
            if not name.startswith(_ID_ONLY_SET_PREFIXES):
                raise self.create_error(f"cannot rewrite a module that uses the instruction set `{name}`")
        if (position := self._undecodable_position) is not None:
            opcode, *_ = self.module.instructions[position]
            subject = f"{grammar.get_opcode_name(opcode)} at {format_byte_offset(self.module, position)}"
            raise self.create_error(f"cannot rewrite the module: the grammar does not define the operands of {subject}")

    @cached_property
    def _undecodable_position(self) -> int | None:
        return operands.find_undecodable_instruction(self.module.instructions, self.wide_selectors)
