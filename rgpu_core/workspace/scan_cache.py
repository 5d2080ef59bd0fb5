"""Reuses the steps of the previous scan whose inputs are unchanged.

Files are compared by content, so the result depends neither on timestamps nor on file system events.
"""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, cast

from msgspec import Struct

type _Query = tuple[Callable[[Path], object], Path]


class _Step(Struct, frozen=True):
    arguments: Sequence[object]
    queries: dict[_Query, object]
    result: object


class ScanCache:
    """The steps of one scan. `previous` is not modified, so concurrent scans can share it."""

    def __init__(self, previous: ScanCache | None = None) -> None:
        self._previous_steps: dict[Hashable, _Step] = previous._steps if previous else {}
        self._steps: dict[Hashable, _Step] = {}
        self._query_results: dict[_Query, Any] = {}
        # The queries of the running step, or None if its result must not be reused.
        self._step_queries: dict[_Query, object] | None = None

    def query_path[T](self, function: Callable[[Path], T], path: Path) -> T:
        """Return `function(path)`, evaluated once per scan, and record it as an input of the running step."""
        query = (function, path)
        if (result := self._query_results.get(query, query)) is query:
            result = self._query_results[query] = function(path)
        if self._step_queries is not None:
            self._step_queries[query] = result
        return cast("T", result)

    def is_file(self, path: Path) -> bool:
        return self.query_path(Path.is_file, path)

    def disable_step_reuse(self) -> None:
        """Declare that the running step accesses the file system without `query_path`."""
        self._step_queries = None

    def run_step[T](self, key: Hashable, function: Callable[..., T], *arguments: object) -> T:
        """Return `function(*arguments)`, or the previous result for `key` if its arguments and queries are unchanged.

        Strings and paths are compared by value. Other arguments are compared by identity, because `==` on TOML tables
        ignores the key order and equates `1` with `true`. Steps cannot be nested.
        """
        step = self._previous_steps.get(key)
        if step is None or not self._is_current(step, arguments):
            self._step_queries = {}
            try:
                result = function(*arguments)
            finally:
                queries, self._step_queries = self._step_queries, None
            if queries is None:
                return result
            step = _Step(arguments, queries, result)
        self._steps[key] = step
        return cast("T", step.result)

    def _is_current(self, step: _Step, arguments: Sequence[object]) -> bool:
        return (
            len(arguments) == len(step.arguments)
            and all(map(_is_same_argument, arguments, step.arguments, strict=True))
            and all(self.query_path(*query) == result for query, result in step.queries.items())
        )


def _is_same_argument(left: object, right: object) -> bool:
    return left is right or (isinstance(left, str | Path) and left == right)
