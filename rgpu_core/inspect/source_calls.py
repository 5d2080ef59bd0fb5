"""Infers which Rust functions can call which, from the source text that a module embeds.

rust-gpu and spirv-opt record only the innermost source line of inlined code, so its callers must be inferred.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct

_CALL_PATTERN = re.compile(r"(?<!fn )\b([a-z_]\w*)\s*(?:::<[^()]{0,200}>)?\(")
_METHOD_CALL_PATTERN = re.compile(r"(?<!self)\.(\w+)\(")
_WORD_PATTERN = re.compile(r"\w+")
# Operators, loops and conversions call these methods without naming them.
_IMPLICIT_CALL_PATTERN = re.compile(
    r"(add|sub|mul|div|rem|sh[lr]|bit(and|or|xor))(_assign)?|(index|deref)(_mut)?"
    r"|neg|not|eq|ne|[lg][te]|partial_cmp|from|into|into_iter|next|clone|drop"
)
# The number of intermediate functions that have no instruction of their own, such as `length` above `dot`.
_MAX_PATH_LENGTH = 4


class SourceFunction(Struct, frozen=True, eq=False):
    # The name of its row in the size report.
    name: str
    file: str
    # False in `core` and in crates from a registry or from git.
    is_user_code: bool
    # The text of the body, by line number.
    lines: dict[int, str]

    @property
    def short_name(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def is_called_implicitly(self) -> bool:
        return bool(_IMPLICIT_CALL_PATTERN.fullmatch(self.short_name))


class SourceCallGraph:
    def __init__(self, functions: Iterable[SourceFunction]) -> None:
        self.functions = {function.name: function for function in functions}
        self._by_short_name: defaultdict[str, list[SourceFunction]] = defaultdict(list)
        for function in self.functions.values():
            self._by_short_name[function.short_name].append(function)
        self._get_calls = cache(self._find_calls)
        self._get_user_callees = cache(self._list_user_callees)
        self._get_local_calls = cache(self._find_local_calls)
        self._get_library_calls = cache(self._collect_library_calls)
        self.find_call_path = cache(self._find_call_path)

    def list_functions(self, short_name: str) -> list[SourceFunction]:
        return self._by_short_name.get(short_name, [])

    def _find_call_path(
        self, caller: SourceFunction, callee: SourceFunction, first_line: int
    ) -> tuple[SourceFunction, ...] | None:
        """Return the user functions between the two, or None if no call from `first_line` on reaches `callee`."""
        names = {name for name, line in self._get_calls(caller).items() if line >= first_line}
        if not callee.is_user_code:
            library_names = names - self._get_local_calls(caller)
            is_reachable = any(callee.short_name in self._get_library_calls(name) for name in library_names)
            return () if is_reachable else None
        direct_callees = (function for function in self._get_user_callees(caller) if function.short_name in names)
        frontier: dict[SourceFunction, tuple[SourceFunction, ...]] = dict.fromkeys(direct_callees, ())
        visited_functions = {caller, *frontier}
        for _ in range(_MAX_PATH_LENGTH):
            if callee in frontier:
                return frontier[callee]
            frontier = {
                next_function: (*path, function)
                for function, path in frontier.items()
                for next_function in self._get_user_callees(function)
                if next_function not in visited_functions
            }
            visited_functions.update(frontier)
        return None

    def _find_calls(self, function: SourceFunction) -> dict[str, int]:
        """Return the last line on which each name is called."""
        lines = function.lines.items()
        return {name: number for number, line in lines for name in _CALL_PATTERN.findall(line.partition("//")[0])}

    def _find_local_calls(self, caller: SourceFunction) -> set[str]:
        """Return the called names that shadow a library method, such as a `distance` in the file of `caller`."""
        methods = {name for line in caller.lines.values() for name in _METHOD_CALL_PATTERN.findall(line)}
        return {callee.short_name for callee in self._get_user_callees(caller) if callee.file == caller.file} - methods

    def _list_user_callees(self, caller: SourceFunction) -> list[SourceFunction]:
        return list(self._resolve_user_calls(caller)) if caller.is_user_code else []

    def _resolve_user_calls(self, caller: SourceFunction) -> Iterator[SourceFunction]:
        """Among functions of one name, prefer those in the same file and those whose module or type `caller` names."""
        words = {word for line in caller.lines.values() for word in _WORD_PATTERN.findall(line)}
        for name in self._get_calls(caller):
            candidates = [item for item in self.list_functions(name) if item.is_user_code and item is not caller]
            named_candidates = [item for item in candidates if not words.isdisjoint(item.name.split("::")[1:-1])]
            yield from [item for item in candidates if item.file == caller.file] or named_candidates or candidates

    def _collect_library_calls(self, name: str) -> set[str]:
        """Return `name`, and the names that library functions of that name call, transitively."""
        names = frontier = {name}
        for _ in range(_MAX_PATH_LENGTH):
            functions = (item for caller in frontier for item in self.list_functions(caller) if not item.is_user_code)
            frontier = {callee for function in functions for callee in self._get_calls(function)} - names
            names = names | frontier
        return names
