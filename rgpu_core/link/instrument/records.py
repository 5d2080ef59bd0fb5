"""The layout of the record buffer, and its decoding into panics and prints.

The buffer is an array of 32-bit words, which the host zeroes before a run:

    print count, panic log length
    for each panic site: invocation count, bitwise NOT of the minimum invocation key
    for each panic site: the record of the invocation that arrived first
    the panic log: a record for each invocation whose key was the minimum so far
    the print log

A record is a site index, an entry point index, three invocation coordinates, and the arguments.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.link.instrument.printf import ArgumentType, format_message

PRINT_COUNT_OFFSET, PANIC_LOG_LENGTH_OFFSET, PANIC_COUNTERS_OFFSET = 0, 1, 2
PANIC_COUNTER_WORDS = 2
RECORD_HEADER_WORDS = 5
MAX_PRINTS = 4096
MAX_PANIC_LOG_LENGTH = 1024
# The color of a fragment that panicked, as linear RGBA.
PANIC_COLOR = (1.0, 0.0, 1.0, 1.0)


class ShaderPanic(Struct, frozen=True, kw_only=True):
    """All panics of one entry point at one source location."""

    # The panic message, formatted with the argument values of `invocation`.
    message: str
    # The innermost frame in user code. `file` is absolute, or empty if the module has no line information.
    file: str
    line: int
    column: int
    count: int
    # The lowest invocation that panicked: the global invocation id, the pixel, or the vertex and instance index.
    invocation: tuple[int, ...]
    entry_point: str
    # `message` without the values.
    template: str = ""

    @property
    def location(self) -> Location:
        return Location(self.file, self.line, self.column)

    def __str__(self) -> str:
        times = "1 time" if self.count == 1 else f"{self.count} times"
        origin = f"{times}, first in invocation {self.invocation}" if self.invocation else times
        return f"`{self.entry_point}` panicked{f' at {self.location}' if self.file else ''}: {self.message} ({origin})"


class ShaderPrint(Struct, frozen=True, kw_only=True):
    text: str
    file: str
    line: int
    invocation: tuple[int, ...]
    entry_point: str

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)

    def __str__(self) -> str:
        return f"{self.location if self.file else self.entry_point} {self.invocation}: {self.text}"


class ShaderRecords(Struct, frozen=True):
    panics: tuple[ShaderPanic, ...] = ()
    # Ordered by entry point, then by invocation, then in program order.
    prints: tuple[ShaderPrint, ...] = ()
    # The prints that did not fit into the buffer. Panics are never dropped.
    dropped_print_count: int = 0

    @property
    def is_full(self) -> bool:
        return self.dropped_print_count > 0

    def __add__(self, other: ShaderRecords) -> ShaderRecords:
        """Sum the counts of equal panics and keep the earlier values. At most `MAX_PRINTS` prints are kept."""
        panics: dict[object, ShaderPanic] = {}
        for panic in (*self.panics, *other.panics):
            previous_panic = panics.get(key := (panic.entry_point, panic.location, panic.template))
            panics[key] = replace(previous_panic, count=previous_panic.count + panic.count) if previous_panic else panic
        prints = self.prints + other.prints
        dropped_count = self.dropped_print_count + other.dropped_print_count + max(len(prints) - MAX_PRINTS, 0)
        return ShaderRecords(tuple(panics.values()), prints[:MAX_PRINTS], dropped_count)


class RecordSite(Struct, frozen=True):
    """A panic or a print in the source."""

    template: str
    argument_types: tuple[ArgumentType, ...]
    location: Location

    @property
    def word_count(self) -> int:
        return sum(argument_type.word_count for argument_type in self.argument_types)


class RecordedEntryPoint(Struct, frozen=True):
    name: str
    # The number of coordinates that identify an invocation in its stage.
    coordinate_count: int


class _Record(NamedTuple):
    site_index: int
    entry_point_index: int
    invocation: tuple[int, int, int]
    arguments: bytes


class Recorder(Struct, frozen=True, kw_only=True, dict=True):
    """The record buffer of one instrumented module. Offsets and strides are in words."""

    # The descriptor set and the binding of the storage buffer.
    slot: tuple[int, int]
    entry_points: tuple[RecordedEntryPoint, ...]
    panic_sites: tuple[RecordSite, ...]
    print_sites: tuple[RecordSite, ...]

    @cached_property
    def panic_stride(self) -> int:
        return _compute_stride(self.panic_sites)

    @cached_property
    def print_stride(self) -> int:
        return _compute_stride(self.print_sites)

    @property
    def panic_records_offset(self) -> int:
        return PANIC_COUNTERS_OFFSET + PANIC_COUNTER_WORDS * len(self.panic_sites)

    @property
    def print_records_offset(self) -> int:
        return self.panic_records_offset + self.panic_stride * (len(self.panic_sites) + MAX_PANIC_LOG_LENGTH)

    @property
    def size_bytes(self) -> int:
        return 4 * (self.print_records_offset + self.print_stride * MAX_PRINTS)

    def decode(self, data: bytes) -> ShaderRecords:
        """Decode the `size_bytes` bytes of the buffer after a run."""
        print_count, log_length, *counters = struct.unpack_from(f"<{self.panic_records_offset}I", data)
        panics = self._decode_panics(data, counters[::PANIC_COUNTER_WORDS], min(log_length, MAX_PANIC_LOG_LENGTH))
        prints = self._decode_prints(data, min(print_count, MAX_PRINTS))
        return ShaderRecords(tuple(panics), tuple(prints), max(print_count - MAX_PRINTS, 0))

    def _decode_panics(self, data: bytes, counts: list[int], log_length: int) -> Iterator[ShaderPanic]:
        indices = [index for index, count in enumerate(counts) if count]
        indices += range(len(counts), len(counts) + log_length)
        records = self._read_records(data, self.panic_records_offset, self.panic_stride, indices, len(counts))
        min_records: dict[int, _Record] = {}
        for record in sorted(records, key=lambda record: record.invocation[::-1]):
            min_records.setdefault(record.site_index, record)
        for site_index, record in min_records.items():
            site, entry_point = self.panic_sites[site_index], self.entry_points[record.entry_point_index]
            yield ShaderPanic(
                message=format_message(site.template, site.argument_types, record.arguments, is_rust=True),
                file=site.location.file,
                line=site.location.line,
                column=site.location.column,
                count=counts[site_index],
                invocation=record.invocation[: entry_point.coordinate_count],
                entry_point=entry_point.name,
                template=site.template,
            )

    def _decode_prints(self, data: bytes, count: int) -> Iterator[ShaderPrint]:
        offset, site_count = self.print_records_offset, len(self.print_sites)
        records = list(self._read_records(data, offset, self.print_stride, range(count), site_count))
        # Passes run in sequence, so the order of first appearance is the order of the passes.
        ranks = {index: rank for rank, index in enumerate(dict.fromkeys(item.entry_point_index for item in records))}
        for record in sorted(records, key=lambda record: (ranks[record.entry_point_index], record.invocation[::-1])):
            site, entry_point = self.print_sites[record.site_index], self.entry_points[record.entry_point_index]
            text = format_message(site.template, site.argument_types, record.arguments, is_rust=False)
            yield ShaderPrint(
                text=text.removesuffix("\n"),
                file=site.location.file,
                line=site.location.line,
                invocation=record.invocation[: entry_point.coordinate_count],
                entry_point=entry_point.name,
            )

    def _read_records(
        self, data: bytes, offset: int, stride: int, indices: Iterable[int], site_count: int
    ) -> Iterator[_Record]:
        for index in indices:
            start = 4 * (offset + stride * index)
            site_index, entry_point_index, x, y, z = struct.unpack_from(f"<{RECORD_HEADER_WORDS}I", data, start)
            # An unchecked out-of-bounds write in the shader can corrupt the buffer.
            if site_index < site_count and entry_point_index < len(self.entry_points):
                arguments = data[start + 4 * RECORD_HEADER_WORDS : start + 4 * stride]
                yield _Record(site_index, entry_point_index, (x, y, z), arguments)


def _compute_stride(sites: Iterable[RecordSite]) -> int:
    return max((RECORD_HEADER_WORDS + site.word_count for site in sites), default=0)
