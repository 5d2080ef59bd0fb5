"""Loads, stores and copies through an address, including those that reinterpret the bytes of another type."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rgpu_core.compile.legalize.address_space import AddressSpace
from rgpu_core.compile.legalize.emitter import Emitter
from rgpu_core.compile.legalize.layout import MAX_PART_COUNT, Member, UnsupportedAccessError
from rgpu_core.compile.legalize.points_to import UNKNOWN_TARGET, Targets
from rgpu_core.compile.legalize.sites import Congruence, Site, SiteFinder
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass

MAX_SITE_COUNT = 256
_PRIVATE_CLASSES = (StorageClass.Function, StorageClass.Private)
_READ_ONLY_CLASSES = (StorageClass.Input, StorageClass.Uniform, StorageClass.PushConstant)
_OVERLAP_MESSAGE = "cannot access a field that overlaps padding or a `bool` in another variant of its enum or union"


class Access(NamedTuple):
    """A value of `type_id` at `offset` bytes from `address`. `targets` includes the offset."""

    address: int
    targets: Targets
    type_id: int
    offset: int = 0
    # The value is part of an enum, so it is padding in some variants.
    may_be_padding: bool = False

    def select_part(self, part: Member, *, may_be_padding: bool = False) -> Access:
        targets = {target: offsets.add(part.offset, 0) for target, offsets in self.targets.items()}
        return Access(
            self.address, targets, part.type_id, self.offset + part.offset, self.may_be_padding or may_be_padding
        )


class MemoryLowering:
    """`interface_types` are visible to the host, so they cannot gain members."""

    def __init__(self, emitter: Emitter, address_space: AddressSpace, interface_types: Container[int]) -> None:
        self._emitter, self._address_space, self._interface_types = emitter, address_space, interface_types
        self._declarations, self._layout = emitter.declarations, emitter.declarations.layout

    def emit_load(self, access: Access) -> int:
        layout, emit, result_type = self._layout, self._emitter.emit, self._declarations.convert_global(access.type_id)
        sites = self._find_sites(access, is_store=False)
        if sites is None:
            parts = [self.emit_load(part) for part in self._split_access(access)]
            if layout.is_scalar(access.type_id):
                return self._join_halves(parts, access.type_id)
            return emit(Op.CompositeConstruct, result_type, *parts)
        if not sites:
            return self._declarations.builder.declare_global(Op.Undef, result_type)

        def load_site(site: Site, pointer: int, offset: int) -> int:
            value = emit(Op.Load, self._declarations.convert_global(site.type_id), pointer)
            if site.type_id == access.type_id:
                return value
            bits, size = self._convert_to_bits(value, site.type_id), layout.get_extent(access.type_id)
            if size < layout.get_extent(site.type_id):
                shifted = emit(
                    Op.ShiftRightLogical, self._get_bits_type(site.type_id), bits, self._emit_shift(site, offset)
                )
                bits = emit(Op.UConvert, self._get_bits_type(access.type_id), shifted)
            return self._convert_from_bits(bits, access.type_id)

        return self._emit_sites(access, sites, load_site, result_type)

    def emit_store(self, access: Access, value: int) -> None:
        layout, emit = self._layout, self._emitter.emit
        sites = self._find_sites(access, is_store=True)
        if sites is None:
            for index, part in enumerate(self._split_access(access)):
                part_type = self._declarations.convert_global(part.type_id)
                if layout.is_scalar(access.type_id):
                    bits = self._convert_to_bits(value, access.type_id)
                    shift = self._declarations.builder.declare_uint_constant(8 * (part.offset - access.offset))
                    shifted = emit(Op.ShiftRightLogical, self._get_bits_type(access.type_id), bits, shift)
                    self.emit_store(part, emit(Op.UConvert, part_type, shifted))
                else:
                    self.emit_store(part, emit(Op.CompositeExtract, part_type, value, index))
            return

        def store_site(site: Site, pointer: int, offset: int) -> int:
            stored = value
            if site.type_id != access.type_id:
                if site.in_enum and layout.get_opcode(site.type_id) == Op.TypeBool:
                    raise UnsupportedAccessError(_OVERLAP_MESSAGE)
                bits = self._convert_to_bits(value, access.type_id)
                if (size := layout.get_extent(access.type_id)) < layout.get_extent(site.type_id):
                    bits = self._insert_bits(site, pointer, bits, size, self._emit_shift(site, offset))
                stored = self._convert_from_bits(bits, site.type_id)
            self._emitter.append((Op.Store, pointer, stored))
            return 0

        if sites:
            self._emit_sites(access, sites, store_site, 0)

    def emit_copy(self, destination: Access, source: Access, size: int) -> None:
        """Copy the scalars that either side has in `size` bytes. The ranges may overlap."""
        parts = list(self._list_copied_parts((destination, source), size))
        values = [self.emit_load(source.select_part(part, may_be_padding=is_padding)) for part, is_padding in parts]
        for (part, is_padding), value in zip(parts, values, strict=True):
            self.emit_store(destination.select_part(part, may_be_padding=is_padding), value)

    def emit_pointer_use(self, access: Access, emit_use: Callable[[int], int], result_type: int) -> int:
        """Emit an instruction that needs a pointer of the exact type, such as an atomic, for each site."""
        sites = self._find_sites(access, is_store=False)
        if not sites or any(site.type_id != access.type_id for site in sites):
            raise UnsupportedAccessError("cannot pass a pointer to this instruction after a cast from another type")
        return self._emit_sites(access, sites, lambda _site, pointer, _offset: emit_use(pointer), result_type)

    def _emit_sites(
        self, access: Access, sites: Sequence[Site], emit_code: Callable[[Site, int, int], int], result_type: int
    ) -> int:
        address, space = self._emitter.emit_uint(Op.IAdd, access.address, access.offset), self._address_space

        def emit_site(site: Site) -> int:
            return emit_code(site, *space.emit_pointer(site, address))

        cases = [(partial(space.emit_condition, site, address), partial(emit_site, site)) for site in sites]
        return self._emitter.emit_cases(cases, result_type)

    def _find_sites(self, access: Access, *, is_store: bool) -> list[Site] | None:
        """Return None if the access must be split, and no site if it refers only to padding."""
        layout, sites = self._layout, dict[tuple[object, ...], Site]()
        if UNKNOWN_TARGET in access.targets:
            raise UnsupportedAccessError("cannot determine the variable that this pointer refers to")
        is_scalar, size = layout.is_scalar(access.type_id), layout.get_extent(access.type_id)
        for target, offsets in access.targets.items() if size else ():
            # Rust forbids the store, so the pointer has another target at this point.
            if is_store and self._is_read_only(target.variable) and len(access.targets) > 1:
                continue
            finder = SiteFinder(layout, target, access.type_id)
            target_sites = list(finder.find_sites(offsets))
            if not target_sites:
                if not is_scalar:
                    return None
                if self._resolve_gap(access, finder, offsets, is_store=is_store):
                    return self._find_sites(access, is_store=is_store)
            for site in target_sites:
                if site.in_enum and not (site.is_definite or is_store or target.array_type):
                    layout.indexed_enums.update(finder.list_enums(site))
                if site.type_id != access.type_id or site.offsets != (0, 0):
                    if not is_scalar:
                        return None
                    if not layout.is_scalar(site.type_id) or (
                        size > 1 and layout.get_opcode(site.type_id) == Op.TypeBool
                    ):
                        if site.is_definite:
                            raise UnsupportedAccessError(_OVERLAP_MESSAGE)
                        continue
                    if size > layout.get_extent(site.type_id) or site.offsets.add(0, size) != (0, size):
                        return None
                sites.setdefault((site.variable, site.path), site)
        if len(sites) > MAX_SITE_COUNT:
            raise UnsupportedAccessError(f"this pointer can refer to more than {MAX_SITE_COUNT} different fields")
        return self._address_space.sort_sites(sites.values())

    def _resolve_gap(self, access: Access, finder: SiteFinder, offsets: Congruence, *, is_store: bool) -> bool:
        """Handle a scalar access to bytes that no member holds, and return whether an enum gained a member for them.

        A store needs one only in an indexed enum, because the rewrite is repeated if any other load adds the member.
        """
        layout, enums = self._layout, finder.find_enclosing_enums(offsets)
        if not enums:
            if access.may_be_padding or offsets.modulus or len(access.targets) > 1:
                return False
            raise UnsupportedAccessError(_OVERLAP_MESSAGE)
        enum_type, offset, is_member = enums[-1]
        if any(type_id in self._interface_types for type_id, _, _ in enums):
            raise UnsupportedAccessError("cannot access overlapping fields of an enum in a buffer")
        if is_store and enum_type not in layout.indexed_enums:
            return False
        # The size of an enum is unknown, so a byte past its last member must have no other possible owner.
        has_other_owner = len(enums) > 1 or len(access.targets) > 1 or (access.may_be_padding and is_member)
        if offset >= layout.get_extent(enum_type) and has_other_owner:
            raise UnsupportedAccessError(_OVERLAP_MESSAGE)
        size = min(layout.get_extent(access.type_id), 4)
        while offset % size or any(any(finder.find_sites(offsets.add(byte, 0))) for byte in range(1, size)):
            size //= 2
        layout.add_member(enum_type, Member(offset, self._declarations.get_uint_type(size)))
        return True

    def _split_access(self, access: Access) -> list[Access]:
        layout = self._layout
        if layout.is_scalar(access.type_id):
            size = layout.get_extent(access.type_id) // 2
            return [access.select_part(Member(offset, self._declarations.get_uint_type(size))) for offset in (0, size)]
        is_enum = layout.is_enum(access.type_id)
        return [access.select_part(part, may_be_padding=is_enum) for part in layout.list_parts(access.type_id)]

    def _list_copied_parts(self, sides: Sequence[Access], size: int) -> Iterator[tuple[Member, bool]]:
        """Yield each scalar with whether it may be padding."""
        layout, position = self._layout, 0
        if any(UNKNOWN_TARGET in side.targets for side in sides):
            raise UnsupportedAccessError("cannot copy this constant or pointer target: compute the value at run time")
        if size > 4 * MAX_PART_COUNT:
            raise UnsupportedAccessError(f"cannot reinterpret more than {4 * MAX_PART_COUNT} bytes")
        targets = [
            (SiteFinder(layout, target, 0), offsets) for side in sides for target, offsets in side.targets.items()
        ]
        while position < size:
            sites = [site for finder, offsets in targets for site in finder.find_sites(offsets.add(position, 0))]
            part_size = min([layout.get_extent(site.type_id) - site.offsets.residue for site in sites] or [1])
            part_size = 1 << min(part_size, size - position).bit_length() - 1
            if sites:
                exact_types = (site.type_id for site in sites if layout.get_extent(site.type_id) == part_size)
                type_id = next(exact_types, 0) if len({site.type_id for site in sites}) == 1 else 0
                is_padding = all(site.in_enum or not site.is_definite for site in sites)
                yield Member(position, type_id or self._declarations.get_uint_type(part_size)), is_padding
            position += part_size

    def _is_read_only(self, variable: int) -> bool:
        is_decorated = Decoration.NonWritable in self._layout.index.get_decorations(variable)
        return is_decorated or self._get_storage_class(variable) in _READ_ONLY_CLASSES

    def _get_storage_class(self, variable: int) -> int:
        _, _, _, storage_class, *_ = self._layout.definitions[variable]
        return storage_class

    def _get_bits_type(self, type_id: int) -> int:
        return self._declarations.get_uint_type(self._layout.get_extent(type_id))

    def _emit_shift(self, site: Site, offset: int) -> int:
        if site.offsets.modulus:
            return self._emitter.emit_uint(Op.IMul, offset, 8)
        return self._declarations.builder.declare_uint_constant(8 * site.offsets.residue)

    def _insert_bits(self, site: Site, pointer: int, bits: int, size: int, shift: int) -> int:
        """Return the bits of `site` with `size` bytes replaced. In shared memory, that could undo another's store."""
        if self._get_storage_class(site.variable) not in _PRIVATE_CLASSES:
            raise UnsupportedAccessError("cannot store a part of a scalar in a buffer or in workgroup memory")
        emit, bits_type = self._emitter.emit, self._get_bits_type(site.type_id)
        loaded = emit(Op.Load, self._declarations.convert_global(site.type_id), pointer)
        ones = self._declarations.builder.declare_global(
            Op.Constant, self._declarations.get_uint_type(size), 256**size - 1
        )
        mask, field = (
            emit(Op.ShiftLeftLogical, bits_type, emit(Op.UConvert, bits_type, part), shift) for part in (ones, bits)
        )
        kept = emit(
            Op.BitwiseAnd, bits_type, self._convert_to_bits(loaded, site.type_id), emit(Op.Not, bits_type, mask)
        )
        return emit(Op.BitwiseOr, bits_type, kept, field)

    def _join_halves(self, halves: Sequence[int], type_id: int) -> int:
        emit, bits_type = self._emitter.emit, self._get_bits_type(type_id)
        low, high = (emit(Op.UConvert, bits_type, half) for half in halves)
        shift = self._declarations.builder.declare_uint_constant(4 * self._layout.get_extent(type_id))
        bits = emit(Op.BitwiseOr, bits_type, low, emit(Op.ShiftLeftLogical, bits_type, high, shift))
        return self._convert_from_bits(bits, type_id)

    def _convert_to_bits(self, value: int, type_id: int) -> int:
        bits_type = self._get_bits_type(type_id)
        if self._layout.get_opcode(type_id) == Op.TypeBool:
            one, zero = (self._declarations.builder.declare_global(Op.Constant, bits_type, bit) for bit in (1, 0))
            return self._emitter.emit(Op.Select, bits_type, value, one, zero)
        is_unchanged = self._declarations.convert_global(type_id) == bits_type
        return value if is_unchanged else self._emitter.emit(Op.Bitcast, bits_type, value)

    def _convert_from_bits(self, bits: int, type_id: int) -> int:
        bits_type, result_type = self._get_bits_type(type_id), self._declarations.convert_global(type_id)
        if self._layout.get_opcode(type_id) == Op.TypeBool:
            zero = self._declarations.builder.declare_global(Op.Constant, bits_type, 0)
            return self._emitter.emit(Op.INotEqual, result_type, bits, zero)
        return bits if result_type == bits_type else self._emitter.emit(Op.Bitcast, result_type, bits)
