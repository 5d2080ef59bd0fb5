"""The base class, conversion and encoding of all documents."""

from types import SimpleNamespace
lazy import json

import msgspec
from msgspec import Struct


class Document(Struct):
    """Avoid field defaults: without one, a renamed source attribute raises `ValidationError` in the conversion."""


class LocationDocument(Document):
    file: str
    line: int
    column: int


def convert_document[T: Document](document_type: type[T], source: object, /, **fields: object) -> T:
    """Copy the attributes of `source` to a `document_type`, recursively. `fields` replace or add attributes."""
    if fields:
        fields |= {name: getattr(source, name) for name in document_type.__struct_fields__ if name not in fields}
        source = SimpleNamespace(**fields)
    return msgspec.convert(source, document_type, from_attributes=True)


def encode_documents(*documents: Document, indent: int | None) -> bytes:
    """Encode the fields of all `documents` as one JSON object. Later documents take precedence."""
    fields = {**msgspec.to_builtins(document, enc_hook=str) for document in documents}
    try:
        content = msgspec.json.encode(fields)
    except UnicodeEncodeError:
        # A non-UTF-8 file name contains unpaired surrogates, which msgspec cannot escape.
        return json.dumps(fields, indent=indent).encode()
    return msgspec.json.format(content, indent=indent) if indent else content
