"""Finds the parts of a variable that an address can refer to, from what is known of its offset."""

from collections.abc import Iterator
from math import gcd
from typing import NamedTuple

from rgpu_core.compile.legalize.layout import TypeLayout, UnsupportedAccessError
from rgpu_core.spirv.grammar import Op


class Target(NamedTuple):
    variable: int
    # If nonzero, the address is inside an array of this type.
    array_type: int = 0


class Congruence(NamedTuple):
    """The offsets `residue + k * modulus` for every integer k. A `modulus` of 0 is a constant."""

    residue: int
    modulus: int

    def add(self, constant: int, stride: int) -> Congruence:
        """Add `constant` and an unknown multiple of `stride`."""
        modulus = gcd(self.modulus, stride)
        return Congruence((self.residue + constant) % modulus if modulus else self.residue + constant, modulus)

    def join(self, other: Congruence) -> Congruence:
        return self.add(0, gcd(other.modulus, self.residue - other.residue))

    def intersects(self, other: Congruence) -> bool:
        return self.add(-other.residue, other.modulus).residue == 0


class PathStep(NamedTuple):
    """Selects the `size` bytes at `offset`. Without `constant_index`, it selects an element of that size."""

    constant_index: int | None
    offset: int
    size: int


class Site(NamedTuple):
    """A part of `variable` that contains the first byte of an access."""

    variable: int
    path: tuple[PathStep, ...]
    type_id: int
    # The offset of the access in the part.
    offsets: Congruence
    in_enum: bool
    # False if the address may refer to another site of the same variable instead.
    is_definite: bool


class SiteFinder:
    """Each site is either of `access_type` with an offset of 0, or a scalar or an opaque type."""

    def __init__(self, layout: TypeLayout, target: Target, access_type: int) -> None:
        self._layout, self._target, self._access_type = layout, target, access_type
        self._variable_type = layout.get_pointee_type(target.variable)

    def find_sites(self, offsets: Congruence) -> Iterator[Site]:
        root = Site(self._target.variable, (), self._variable_type, offsets, in_enum=False, is_definite=True)
        return self._descend(root, is_in_bounds=not self._target.array_type)

    def is_exact(self, offsets: Congruence) -> bool:
        """Return whether there is a site, and each has the access type."""
        return {(site.type_id, site.offsets) for site in self.find_sites(offsets)} == {(self._access_type, (0, 0))}

    def list_enums(self, site: Site) -> list[int]:
        """Return the enums that contain `site`."""
        types = [self._variable_type]
        for step in site.path:
            sequence, members = self._layout.get_sequence(types[-1]), self._layout.get_members(types[-1])
            types.append(sequence.element_type if sequence else members[step.constant_index or 0].type_id)
        return list(filter(self._layout.is_enum, types))

    def find_enclosing_enums(self, offsets: Congruence) -> list[tuple[int, int, bool]]:
        """For an address without a site, return each enum that may contain it, outermost first.

        Each has the offset in the enum, and whether the enum is a member of a struct.
        """
        layout, type_id, enums, is_member = self._layout, self._variable_type, [], False
        while True:
            if sequence := layout.get_sequence(type_id):
                offsets = Congruence(
                    offsets.add(0, sequence.stride).residue, 0 if offsets.modulus % sequence.stride == 0 else 1
                )
                type_id, is_member = sequence.element_type, False
                continue
            if offsets.modulus:
                return []
            if layout.is_enum(type_id):
                enums.append((type_id, offsets.residue, is_member))
            members = [member for member in layout.get_members(type_id) if layout.get_extent(member.type_id)]
            if not (preceding := [member for member in members if member.offset <= offsets.residue]):
                return enums
            start, type_id = max(preceding)
            offsets, is_member = offsets.add(-start, 0), True
            if layout.get_sequence(type_id) and offsets.residue >= layout.get_extent(type_id):
                return enums

    def _descend(self, site: Site, *, is_in_bounds: bool) -> Iterator[Site]:
        layout, (residue, modulus) = self._layout, site.offsets
        extent, is_in_bounds = layout.get_extent(site.type_id), is_in_bounds or site.type_id == self._target.array_type
        if not 0 <= residue < extent:
            return
        sequence = layout.get_sequence(site.type_id)
        if modulus and residue + modulus >= extent:
            site = site._replace(offsets=Congruence(residue, 0), is_definite=False)
        if is_in_bounds and site.type_id == self._access_type and site.offsets == (0, 0):
            yield site
        elif sequence:
            element_type, stride, _ = sequence
            if site.offsets.modulus:
                step, offsets = PathStep(None, 0, stride), site.offsets.add(0, stride)
                offsets = Congruence(offsets.residue, 0) if offsets.modulus == stride else offsets
            else:
                step, offsets = (
                    PathStep(residue // stride, residue - residue % stride, stride),
                    Congruence(residue % stride, 0),
                )
            element = site._replace(path=(*site.path, step), type_id=element_type, offsets=offsets)
            yield from self._descend(element, is_in_bounds=is_in_bounds)
        elif layout.get_opcode(site.type_id) == Op.TypeStruct:
            in_enum = site.in_enum or layout.is_enum(site.type_id)
            members = layout.get_members(site.type_id)
            is_definite = site.is_definite and (len(members) == 1 or not site.offsets.modulus)
            for index, (start, member_type) in enumerate(members):
                path = (*site.path, PathStep(index, start, layout.get_extent(member_type)))
                member = Site(site.variable, path, member_type, site.offsets.add(-start, 0), in_enum, is_definite)
                yield from self._descend(member, is_in_bounds=is_in_bounds)
        elif layout.get_opcode(site.type_id) in (Op.TypeArray, Op.TypeRuntimeArray, Op.TypeMatrix):
            raise UnsupportedAccessError("cannot use a pointer into a matrix or an array of buffers as a value")
        elif is_in_bounds:
            yield site
