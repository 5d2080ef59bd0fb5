"""Legalizes every function of a module, and updates its declarations."""

import contextlib

from rgpu_core.compile.legalize.emitter import Declarations
from rgpu_core.compile.legalize.functions import FunctionRewriter, is_aggregate_cast
from rgpu_core.compile.legalize.layout import TypeLayout, UnsupportedAccessError
from rgpu_core.compile.legalize.slice_constants import convert_slice_constants
from rgpu_core.compile.legalize.wide_integers import lower_wide_integers
from rgpu_core.compile.legalize.zombies import find_zombies, parse_zombie
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_result_id

# The backend's errors for instructions that still have their full meaning, and that `FunctionRewriter` translates.
_POINTER_ERRORS = (
    "cannot cast between pointer",
    "cannot convert pointers to integers",
    "cannot convert integers to pointers",
    "cannot check pointers for equality",
    "cannot offset a pointer to an arbitrary element",
    "cannot memcpy dynamically sized data",
)


def legalize_module(module: Module) -> Module:
    """`module` is rust-gpu's, after inlining and without storage class inference. The result must be linked again."""
    index = ModuleIndex(lower_wide_integers(ModuleIndex(module)))
    index = ModuleIndex(convert_slice_constants(index))
    reasons = find_zombies(index)
    # A constant is a Private variable. The backend keeps only its last error, which may hide one about its value.
    private_ids = {
        variable for variable, (_, _, _, storage, *_) in index.variables.items() if storage == StorageClass.Private
    }
    curable_ids = {target for target, reason in reasons.items() if reason.startswith(_POINTER_ERRORS)} - private_ids
    layout = TypeLayout(index)
    declarations = Declarations(layout, {target: reasons[target] for target in reasons.keys() - curable_ids})
    interface_types = {
        type_id
        for variable in index.variables.keys() - private_ids
        for type_id in layout.iterate_nested_types(layout.get_pointee_type(variable))
    }
    member_count = -1
    while member_count != (member_count := sum(map(len, layout.added_members.values())) + len(layout.indexed_enums)):
        declarations.clear_conversions()
        bodies = [
            _rewrite_function(declarations, body, curable_ids, interface_types) for body in index.sections.functions
        ]
    sections = declarations.builder.sections
    originals = zip(bodies, index.sections.functions, strict=True)
    curable_ids -= {get_result_id(item) for body, original in originals if body is original for item in original}
    sections.functions = bodies
    _declare_added_members(declarations)
    defined_ids = {get_result_id(instruction) for instruction in sections.flatten_instructions()}
    original_count = len(index.sections.annotations)
    sections.annotations = [
        annotation
        for position, annotation in enumerate(sections.annotations)
        if _get_target(annotation) in defined_ids
        and not (position < original_count and parse_zombie(annotation)[0] in curable_ids)
    ]
    sections.names = [name for name in sections.names if _get_target(name) in defined_ids]
    return declarations.builder.build_module()


def _rewrite_function(
    declarations: Declarations, body: list[Instruction], curable_ids: set[int], interface_types: set[int]
) -> list[Instruction]:
    """Return `body` itself if it needs no rewrite, or if the linker has a better chance with the original."""
    with contextlib.suppress(UnsupportedAccessError):
        rewriter = FunctionRewriter(declarations, body, interface_types)
        has_errors = not curable_ids.isdisjoint(map(get_result_id, body)) or any(
            (opcode == Op.Bitcast and is_aggregate_cast(declarations, (opcode, *operands)))
            or (opcode == Op.BranchConditional and operands[-1] == operands[-2])
            for opcode, *operands in body
        )
        if has_errors or rewriter.has_pointer_values:
            code = rewriter.rewrite()
            if has_errors or not rewriter.has_unsupported_access:
                return code
    return body


def _get_target(annotation: Instruction) -> int:
    _, target, *_ = annotation
    return target


def _declare_added_members(declarations: Declarations) -> None:
    layout, builder = declarations.layout, declarations.builder
    for position, declaration in enumerate(builder.sections.globals):
        match declaration:
            case (Op.TypeStruct, type_id, *member_types) if type_id in layout.added_members:
                for member_index, (offset, member_type) in enumerate(layout.added_members[type_id], len(member_types)):
                    builder.sections.globals[position] += (member_type,)
                    builder.sections.annotations.append(
                        (Op.MemberDecorate, type_id, member_index, Decoration.Offset, offset)
                    )
            # The backend omitted the bytes of the added members from the constant.
            case (Op.ConstantComposite, type_id, constant, *_) if type_id in layout.added_members:
                builder.sections.globals[position] = (Op.Undef, type_id, constant)
                declarations.mark_zombie(constant, "unsupported constant of an enum whose variants' fields overlap")
    # An added member's type may have been declared after the enum.
    builder.sections.globals.sort(key=lambda declaration: declaration[0] != Op.TypeInt)
