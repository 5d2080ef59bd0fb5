"""A Rust tokenizer, for the text that tree-sitter leaves unparsed: attributes, macro bodies and cfg expressions."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from rgpu_core.base.errors import InputError

MAX_NESTING = 128

_TOKEN = re.compile(
    r"""
      (?P<space>\s+|//[^\n]*)
    | (?P<comment>/\*)
    | (?P<raw>[bc]?r(?P<hashes>\#{0,255})")
    | (?P<string>[bc]?"(?:[^"\\]++|\\.)*+")
    | (?P<unclosed>".*)
    | (?P<character>b?'(?:[^'\\]|\\(?:u\{\w{1,16}\}|x\w\w|.))')
    | (?P<number>\d\w*)
    | (?P<identifier>(?:r\#|\$)?\w+)
    | (?P<punctuation>::|=>|==|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_DELIMITER = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,6})\}|x([0-7][0-9a-fA-F])|\r?\n\s*|(.))", re.DOTALL)
_ESCAPED_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}


class RustToken(Struct, frozen=True):
    # "identifier", "string", "number" or the punctuation itself. For a group, the opening bracket.
    kind: str
    # For a string, the decoded value.
    text: str
    children: tuple[RustToken, ...] = ()

    def is_identifier(self, name: str) -> bool:
        return self.kind == "identifier" and self.text == name


def iter_tokens(source: str) -> Iterator[RustToken]:
    """Yield the tokens of `source`, without comments. Accepts any text, and runs in linear time."""
    return (token for token, _, _ in iter_token_spans(source))


def iter_token_spans(source: str) -> Iterator[tuple[RustToken, int, int]]:
    """Yield each token of `source` with its start and end offsets."""
    offset = 0
    while match := _TOKEN.match(source, offset):
        kind, text, offset = match.lastgroup or "", match[0], match.end()
        if kind == "comment":
            offset = _find_comment_end(source, offset)
        elif kind == "raw":
            terminator = '"' + match["hashes"]
            end = source.find(terminator, offset)
            if end < 0:
                yield RustToken("unclosed", text), match.start(), offset
                return
            yield RustToken("string", source[offset:end]), match.start(), end + len(terminator)
            offset = end + len(terminator)
        elif kind == "string":
            yield RustToken(kind, _ESCAPE.sub(_decode_escape, text[text.index('"') + 1 : -1])), match.start(), offset
        elif kind != "space":
            yield RustToken(text if kind == "punctuation" else kind, text), match.start(), offset


def parse_token_trees(source: str) -> tuple[RustToken, ...]:
    """Return the tokens of `source`, with each bracketed group as a single token."""
    open_groups: list[tuple[str, list[RustToken]]] = []
    siblings: list[RustToken] = []
    for token in iter_tokens(source):
        if token.kind in _CLOSING_BRACKETS:
            if len(open_groups) == MAX_NESTING:
                raise InputError(f"brackets are nested more than {MAX_NESTING} deep")
            open_groups.append((token.kind, siblings))
            siblings = []
        elif token.kind in _CLOSING_BRACKETS.values():
            if not open_groups or _CLOSING_BRACKETS[open_groups[-1][0]] != token.kind:
                raise InputError(f"unmatched `{token.kind}`")
            children = tuple(siblings)
            bracket, siblings = open_groups.pop()
            siblings.append(RustToken(bracket, bracket, children))
        else:
            siblings.append(token)
    if open_groups:
        raise InputError(f"unclosed `{open_groups[-1][0]}`")
    return tuple(siblings)


def split_at_commas(tokens: Sequence[RustToken]) -> list[list[RustToken]]:
    """Split a comma-separated list, which may have a trailing comma."""
    items: list[list[RustToken]] = [[]]
    for token in tokens:
        if token.kind == ",":
            items.append([])
        else:
            items[-1].append(token)
    return items if items[-1] else items[:-1]


def _find_comment_end(source: str, offset: int) -> int:
    depth = 1
    for delimiter in _COMMENT_DELIMITER.finditer(source, offset):
        depth += 1 if delimiter[0] == "/*" else -1
        if depth == 0:
            return delimiter.end()
    return len(source)


def _decode_escape(escape: re.Match[str]) -> str:
    unicode_digits, ascii_digits, character = escape.groups("")
    if digits := unicode_digits or ascii_digits:
        code_point = int(digits, 16)
        return chr(code_point) if code_point < 0xD800 or 0xDFFF < code_point <= 0x10FFFF else "\ufffd"
    return _ESCAPED_CHARACTERS.get(character, character)
