"""Assigns an address range to each variable of a function, and converts an address back to an access chain."""

from collections.abc import Collection, Iterable
from functools import reduce

from rgpu_core.compile.legalize.emitter import Emitter
from rgpu_core.compile.legalize.layout import UNSIZED, UnsupportedAccessError
from rgpu_core.compile.legalize.sites import Site
from rgpu_core.spirv.grammar import Op

# Also the minimum gap between two variables, so that a pointer past the end of one is not in the next.
_ALIGNMENT = 256


class AddressSpace:
    """Buffers of dynamic size share one base address, except for `distinct_buffers`, which one address can refer to."""

    def __init__(self, emitter: Emitter, variables: Iterable[int], distinct_buffers: Collection[int]) -> None:
        self._emitter, self._declarations = emitter, emitter.declarations
        self._layout, self._get_constant = (
            emitter.declarations.layout,
            emitter.declarations.builder.declare_uint_constant,
        )
        extents = {variable: self._layout.get_extent(self._layout.get_pointee_type(variable)) for variable in variables}
        self.bases: dict[int, int] = {}
        # The id of each variable's size. A buffer with the shared base has none.
        self._sizes: dict[int, int] = {}
        address = _ALIGNMENT
        for variable, extent in extents.items():
            if extent < UNSIZED:
                self.bases[variable], self._sizes[variable] = self._get_constant(address), self._get_constant(extent)
                address += (extent // _ALIGNMENT + 2) * _ALIGNMENT
        base = self._get_constant(address)
        self.bases |= {variable: base for variable, extent in extents.items() if extent == UNSIZED}
        for variable in sorted(distinct_buffers):
            self.bases[variable], self._sizes[variable] = base, self._emit_buffer_size(variable)
            end = emitter.emit(Op.IAdd, self._declarations.uint_type, base, self._sizes[variable])
            base = emitter.emit_uint(Op.BitwiseAnd, emitter.emit_uint(Op.IAdd, end, 2 * _ALIGNMENT), -_ALIGNMENT)

    def sort_sites(self, sites: Iterable[Site]) -> list[Site]:
        """Put last the sites whose condition has no upper bound."""
        return sorted(sites, key=lambda site: site.variable not in self._sizes)

    def emit_pointer(self, site: Site, address: int) -> tuple[int, int]:
        """Return the access chain for `site`, and the offset of `address` in it."""
        indices, offset, _ = self._emit_path(site, address, with_checks=False)
        if not indices:
            return site.variable, offset
        pointer_type = self._declarations.get_pointer_type(site.type_id)
        return self._emitter.emit(Op.InBoundsAccessChain, pointer_type, site.variable, *indices), offset

    def emit_condition(self, site: Site, address: int) -> int:
        """Test whether `address` is in `site`."""
        _, _, checks = self._emit_path(site, address, with_checks=True)
        bool_type = self._declarations.bool_type
        if not checks:
            return self._declarations.builder.declare_global(Op.ConstantTrue, bool_type)
        return reduce(lambda left, right: self._emitter.emit(Op.LogicalAnd, bool_type, left, right), checks)

    def _emit_path(self, site: Site, address: int, *, with_checks: bool) -> tuple[list[int], int, list[int]]:
        emitter, indices, checks = self._emitter, [], []
        offset = emitter.emit(Op.ISub, self._declarations.uint_type, address, self.bases[site.variable])
        if with_checks and site.variable in self._sizes:
            checks.append(emitter.emit(Op.ULessThan, self._declarations.bool_type, offset, self._sizes[site.variable]))
        for constant_index, start, size in site.path:
            if constant_index is None:
                indices.append(emitter.emit_uint(Op.UDiv, offset, size))
                offset = emitter.emit_uint(Op.UMod, offset, size)
                continue
            indices.append(self._get_constant(constant_index))
            offset = emitter.emit_uint(Op.ISub, offset, start)
            if with_checks and size < UNSIZED:
                checks.append(
                    emitter.emit(Op.ULessThan, self._declarations.bool_type, offset, self._get_constant(size))
                )
        return indices, offset, checks

    def _emit_buffer_size(self, variable: int) -> int:
        members = self._layout.get_members(self._layout.get_pointee_type(variable))
        if not (members and (sequence := self._layout.get_sequence(members[-1].type_id))):
            raise UnsupportedAccessError("cannot select between pointers into arrays of descriptors")
        length = self._emitter.emit(Op.ArrayLength, self._declarations.uint_type, variable, len(members) - 1)
        return self._emitter.emit_uint(
            Op.IAdd, self._emitter.emit_uint(Op.IMul, length, sequence.stride), members[-1].offset
        )
