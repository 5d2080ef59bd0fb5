"""Parses the backend's trace of how it has translated each constant pointer offset."""

import re
from typing import NamedTuple

TRACE_ENVIRONMENT = {
    "RUSTGPU_LOG": "[build]=trace,[ptr_offset_strided]=trace",
    "RUSTGPU_LOG_FORMAT": "tree",
    "RUSTGPU_LOG_COLOR": "never",
}
_FUNCTION_PATTERN = re.compile(r"::build llbb=.*?parent_fn: \w+ \{.*?\bid: (\d+)")
_OFFSET_PATTERN = re.compile(r"::recover_access_chain_from_offset .*?\boffset=Size\(([1-9]\d*) bytes\)")
_INDICES_PATTERN = re.compile(r"strategy 2 picked: .*? w/ \[([\d, ]+)\]")


class ChainEvent(NamedTuple):
    """The backend has emitted a chain with `indices`, or has merged `merged_offset` bytes into a chain's last index."""

    indices: tuple[int, ...] = ()
    merged_offset: int = 0


class ChainTrace:
    """`events` maps a function's id to its events in order, including those whose chains were removed as dead code."""

    def __init__(self) -> None:
        self.events: dict[int, list[ChainEvent]] = {}
        self._function_events: list[ChainEvent] = []
        self._offset = 0

    def parse_line(self, line: str) -> None:
        if match := _FUNCTION_PATTERN.search(line):
            self._function_events = self.events.setdefault(int(match[1]), [])
        elif match := _OFFSET_PATTERN.search(line):
            self._offset = int(match[1])
        elif "ptr_offset_strided: " in line:
            if match := _INDICES_PATTERN.search(line):
                self._function_events.append(ChainEvent(indices=tuple(map(int, match[1].split(",")))))
            elif self._offset and "strategy 3 picked" in line:
                self._function_events.append(ChainEvent(merged_offset=self._offset))
            self._offset = 0
