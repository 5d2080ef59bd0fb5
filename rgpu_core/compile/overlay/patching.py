"""Reads `bodies.rs`, and applies its replacements to a source file without moving any other line."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from rgpu_core.workspace.tokens import iter_token_spans, iter_tokens

_DEFINITION = re.compile(
    r"^// in (?P<path>[^\n]*)|^(?P<attributes>(?:#[^\n]*\n)*)(?P<signature>fn [^\n]*) \{\n(?P<body>.*?)^\}",
    re.MULTILINE | re.DOTALL,
)
# The syntax of const trait bounds changes between nightlies.
_CONST_BOUND = re.compile(r" (?:\[ const \]|~ const)(?= )")


class BodyReplacement(Struct, frozen=True):
    # Relative to `core/src`.
    file: str
    scopes: tuple[str, ...]
    signature: str
    attributes: str
    body: str

    @property
    def item_path(self) -> str:
        return " > ".join((self.file, *self.scopes, re.split(r"[(<]", self.signature)[0]))


class PatchedItem(Struct, frozen=True):
    """The lines of a replaced item, including its attributes. They are the same in the original file."""

    item_path: str
    file: str
    first_line: int
    last_line: int


class _Block(Struct, frozen=True):
    """A brace group and the text that precedes it in its item. `headers` ends with its own header."""

    headers: tuple[str, ...]
    header_start: int
    body_start: int
    body_end: int

    def matches(self, patterns: Sequence[str]) -> bool:
        *scopes, signature = patterns
        *outer_headers, header = self.headers
        remaining = iter(outer_headers)
        return signature in header and all(any(scope in outer for outer in remaining) for scope in scopes)


def parse_replacements(text: str) -> Iterator[BodyReplacement]:
    path = ""
    for match in _DEFINITION.finditer(text):
        path = match["path"] or path
        if match["signature"]:
            file, *scopes = path.split(" > ")
            attributes, body = (" ".join(match[name].split()) for name in ("attributes", "body"))
            yield BodyReplacement(file, tuple(scopes), match["signature"], attributes, body)


def patch_source(source: str, replacements: Sequence[BodyReplacement]) -> tuple[str, list[PatchedItem]]:
    """Return the new text and the replaced items. A replacement that matches no function, or several, is skipped."""
    blocks, targets = list(_iterate_blocks(source)), []
    for replacement in replacements:
        parts = (*replacement.scopes, replacement.signature)
        patterns = [_join_tokens([token.text for token in iter_tokens(part)]) for part in parts]
        if len(matches := [block for block in blocks if block.matches(patterns)]) == 1:
            targets.append((matches[0], replacement))
    items = []
    for block, replacement in sorted(targets, key=lambda target: -target[0].body_start):
        original = source[block.body_start : block.body_end]
        prefix, placeholder, suffix = replacement.body.partition("ORIGINAL")
        body = prefix + (original if placeholder else "\n" * original.count("\n")) + suffix
        first_line, last_line = (source.count("\n", 0, end) + 1 for end in (block.header_start, block.body_end))
        items.append(PatchedItem(replacement.item_path, replacement.file, first_line, last_line))
        header = replacement.attributes + source[block.header_start : block.body_start]
        source = source[: block.header_start] + header + body + source[block.body_end :]
    return source, items


def _iterate_blocks(source: str) -> Iterator[_Block]:
    """Works on tokens, because most of the functions are in macro definitions, which have no syntax tree."""
    open_blocks: list[tuple[str, int, int]] = []
    header: list[str] = []
    header_start = 0
    for token, start, end in iter_token_spans(source):
        if not header:
            header_start = start
        if token.kind == "{":
            open_blocks.append((_join_tokens(header), header_start, end))
        elif token.kind == "}" and open_blocks:
            headers = tuple(text for text, _, _ in open_blocks)
            _, item_start, body_start = open_blocks.pop()
            yield _Block(headers, item_start, body_start, start)
        elif token.kind != ";" or header.count("[") > header.count("]"):
            header.append('""' if token.kind == "string" else token.text)
            continue
        header = []


def _join_tokens(texts: Sequence[str]) -> str:
    return _CONST_BOUND.sub("", f" {' '.join(texts)} ")
