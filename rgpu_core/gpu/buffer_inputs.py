"""Creates the contents of a buffer or of push constants from a configured value, or from the defaults."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta, Struct

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.gpu.configuration import (
    ConfigurationTable,
    Count,
    RunConfiguration,
    ValuePath,
    find_key,
    format_value_path,
)
from rgpu_core.gpu.fields import find_runtime_array
from rgpu_core.gpu.frame_fields import NumericField, find_default_fields
from rgpu_core.gpu.inputs import MAX_BUFFER_BYTES
from rgpu_core.gpu.run_inputs import RunInput
from rgpu_core.gpu.seeding import BufferGenerator
from rgpu_core.gpu.values import (
    ValueMismatchError,
    count_runtime_elements,
    create_value_type,
    list_fields,
    write_value,
)


class BufferSource(ConfigurationTable, frozen=True):
    """`length` alone gives zeros. `random` is a seed."""

    length: Count | None = None
    file: str | None = None
    random: Annotated[int, Meta(ge=0)] | None = None


class BufferContents(Struct, frozen=True):
    data: bytes
    # The fields to set for each frame.
    frame_fields: tuple[NumericField, ...] = ()
    assumptions: tuple[str, ...] = ()

    def apply_quantities(self, quantities: Mapping[str, Sequence[float]]) -> bytes:
        if not self.frame_fields:
            return self.data
        data = bytearray(self.data)
        for field in self.frame_fields:
            field.write(data, quantities[str(field.default)])
        return bytes(data)


@contextmanager
def attribute_errors_to(configuration: RunConfiguration, path: ValuePath) -> Iterator[None]:
    """Convert an error in a value or a file to one that also names the manifest and the key at `path`."""
    try:
        yield
    except ValueMismatchError as error:
        raise configuration.create_error((*path, *error.path), error.message, error.hint) from None
    except InputError as error:
        raise configuration.create_error(path, error.message, error.hint) from None


class BufferInput:
    """`length` is the configured length of the runtime array, or None."""

    def __init__(self, run_input: RunInput, configuration: RunConfiguration) -> None:
        assert run_input.layout
        self._input, self._layout, self._configuration = run_input, run_input.layout, configuration
        self._type, self._array = create_value_type(self._layout), find_runtime_array(self._layout)
        self._source, self._file_data = self._parse_source() if run_input.path else self._infer_source(), None
        self.length = self._source.length if self._source else count_runtime_elements(self._type, run_input.value)
        if self._source and self._source.file is not None:
            with attribute_errors_to(configuration, run_input.path):
                self._file_data = self._read_file(self._source.file)
        if self.length is not None:
            # Reports an invalid length here, before it becomes the default of other inputs.
            self._compute_size(self.length)

    def list_quantities(self) -> set[str]:
        return {field.default for field in self._list_default_fields() if isinstance(field.default, str)}

    def create_contents(self, default_length: int) -> BufferContents:
        run_input, source = self._input, self._source
        length = default_length if self.length is None else self.length
        size = self._compute_size(length)
        if self._file_data is not None:
            return BufferContents(self._file_data.ljust(size, b"\0"))
        if source and source.random is None:
            assumption = f"`{run_input.name}` starts as zeros, because it has expected values"
            return BufferContents(bytes(size), (), () if run_input.path else (assumption,))
        max_integer = default_length if run_input.kind in ("uniform", "push-constants") else None
        generator = BufferGenerator(f"{source.random if source else 0} {run_input.name}", max_integer)
        if source:
            return BufferContents(generator.generate_bytes(self._layout, size))
        default_fields = self._list_default_fields()
        seeded_paths = [
            path
            for path, _, _ in list_fields(self._type)
            if not self._is_configured(path) and not any(path[: len(item.path)] == item.path for item in default_fields)
        ]
        seeded_data = generator.generate_bytes(self._layout, size) if seeded_paths else bytes(size)
        data = bytearray(seeded_data)
        for field in default_fields:
            if not isinstance(field.default, str):
                field.write(data, field.default)
        if run_input.path:
            with attribute_errors_to(self._configuration, run_input.path):
                write_value(self._type, run_input.value, data)
        frame_fields = tuple(field for field in default_fields if isinstance(field.default, str))
        return BufferContents(bytes(data), frame_fields, self._list_assumptions(default_fields, seeded_paths, length))

    def _infer_source(self) -> BufferSource | None:
        """An output with expected values starts as zeros of their length, because seeded values are unpredictable."""
        expect = self._configuration.expect
        expectation = expect.get(find_key(self._input.name, expect) or self._input.name)
        if not (self._input.writable and expectation and expectation.values is not None):
            return None
        return BufferSource(length=count_runtime_elements(self._type, expectation.values) or None)

    def _parse_source(self) -> BufferSource | None:
        """A table is a source unless it sets a field of the struct, or the struct has no key of a source."""
        value, path = self._input.value, self._input.path
        field_names = [name for name, _, _ in self._type.members]
        if not isinstance(value, dict) or any(find_key(key, field_names) for key in value):
            return None
        if field_names and not any(find_key(key, BufferSource.__struct_fields__) for key in value):
            return None
        source = self._configuration.convert_table(value, BufferSource, path)
        if source.file is not None and (source.length or source.random is not None):
            raise self._configuration.create_error(path, "`file` excludes `length` and `random`")
        if source.length and not self._array and source.length != self._type.length:
            raise self._configuration.create_error((*path, "length"), f"{self._input.type} has a fixed size")
        return source

    def _read_file(self, file: str) -> bytes:
        path = self._configuration.resolve_path(file)
        data = read_bytes(path, limit=MAX_BUFFER_BYTES)
        if self._array:
            offset, stride = self._array
            self.length, remainder = divmod(len(data) - offset, stride)
            if remainder or self.length < 0:
                expected = f"{offset} bytes and " * bool(offset) + f"a multiple of {stride} bytes"
                raise InputError(f"{path}: expected {expected} for {self._input.type}, got {len(data)}")
        # A host's struct can have trailing padding.
        elif not self._layout.size <= len(data) <= 16 * math.ceil(self._layout.size / 16):
            raise InputError(f"{path}: expected {self._layout.size} bytes for {self._input.type}, got {len(data)}")
        return data

    def _compute_size(self, length: int) -> int:
        run_input = self._input
        size = self._array[0] + self._array[1] * length if self._array else 4 * math.ceil(self._layout.size / 4)
        if not size:
            message = "expected at least one element, because Vulkan has no empty buffers"
        elif size > MAX_BUFFER_BYTES:
            message = f"{size} bytes exceed the limit of {MAX_BUFFER_BYTES // MIB} MiB"
        elif size % run_input.size_multiple:
            message = f"expected a multiple of {run_input.size_multiple} bytes, which the polyfill requires, got {size}"
        else:
            return size
        raise self._configuration.create_error(run_input.path or ("inputs", run_input.name), message)

    def _is_configured(self, path: ValuePath) -> bool:
        value = self._input.value
        for key in path:
            if not isinstance(value, dict):
                break
            value = value.get(find_key(str(key), value))
        return value is not None

    def _list_default_fields(self) -> list[NumericField]:
        if self._source or self._input.writable or self._input.kind == "vertex":
            return []
        fields = find_default_fields(self._type, self._input.name)
        return [field for field in fields if not self._is_configured(field.path)]

    def _list_assumptions(
        self, default_fields: Sequence[NumericField], seeded_paths: Sequence[ValuePath], length: int
    ) -> tuple[str, ...]:
        groups: dict[str, list[ValuePath]] = {}
        for field in default_fields:
            if isinstance(field.default, str):
                description = "filled in for each frame"
            else:
                description = "the identity" if len(set(field.default)) > 1 else f"set to {field.default[0]:g}"
            groups.setdefault(description, []).append(field.path)
        if seeded_paths:
            groups[f"seeded, with {length} elements" if self._array and self.length is None else "seeded"] = [
                *seeded_paths
            ]
        return tuple(
            f"`{self._input.name}`: {fields} {'are' if paths[1:] else 'is'} {description}"
            if (fields := ", ".join(map(format_value_path, paths)))
            else f"`{self._input.name}` is {description}"
            for description, paths in groups.items()
        )
