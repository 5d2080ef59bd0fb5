"""cargo's version requirements, such as `0.11`, `=0.10.0-alpha.1` and `>=0.22, <=0.30`."""

import operator
import re

_COMPARATOR = re.compile(
    r"([=^~<>]|[<>]=)? *(\d{1,20}(?:\.\d{1,20}){0,2})((?:\.[*xX])*)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII
)
_ORDERINGS = frozendict({"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge})


def parse_version(version: str) -> tuple[int, ...]:
    """Return a sort key for `version`. A pre-release compares equal to its release."""
    return tuple(int(part) if part.isdecimal() else 0 for part in version.partition("+")[0].split("-")[0].split("."))


def get_version_series(version: str) -> tuple[int, ...]:
    """Return the components that all semver-compatible versions share: (0, 30) for 0.30.8, and (1,) for 1.2.3."""
    numbers = parse_version(version)
    return numbers[: next((index + 1 for index, number in enumerate(numbers) if number), len(numbers))]


def matches_requirement(version: str, requirement: str | None) -> bool:
    """A comparator that cannot be parsed matches every version, so that cargo reports it."""
    comparators = filter(None, (_COMPARATOR.fullmatch(text.strip()) for text in (requirement or "").split(",")))
    return all(_matches_comparator(version, *comparator.groups("")) for comparator in comparators)


def get_minimum_version(requirement: str | None) -> str:
    """Return the highest lower bound in `requirement`, with three components."""
    comparators = filter(None, (_COMPARATOR.fullmatch(text.strip()) for text in (requirement or "").split(",")))
    bounds = [parse_version(match[2]) for match in comparators if match[1] not in ("<", "<=")]
    return ".".join(map(str, (*max(bounds, default=()), 0, 0, 0)[:3]))


def _matches_comparator(version: str, symbol: str, bound: str, wildcard: str, prerelease: str) -> bool:
    numbers, bound_numbers = parse_version(version), parse_version(bound)
    actual: tuple[object, ...] = numbers[: len(bound_numbers)]
    expected: tuple[object, ...] = bound_numbers
    if len(bound_numbers) == 3:
        actual += (_compute_prerelease_key(version.partition("+")[0].partition("-")[2]),)
        expected += (_compute_prerelease_key(prerelease),)
    symbol = symbol or ("=" if wildcard else "^")
    if symbol in _ORDERINGS:
        return bool(_ORDERINGS[symbol](actual, expected))
    prefix = bound_numbers[:2] if symbol == "~" else get_version_series(bound)
    return actual >= expected and numbers[: len(prefix)] == prefix


def _compute_prerelease_key(prerelease: str) -> tuple[object, ...]:
    """A release follows its pre-releases, and a numeric identifier precedes an alphanumeric one."""
    identifiers = ((not text.isdecimal(), len(text) * text.isdecimal(), text) for text in prerelease.split("."))
    return (not prerelease, *identifiers)
