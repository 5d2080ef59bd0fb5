"""Compares a run's outputs with its `expect` table, or with the outputs of another variant."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.files import read_bytes, write_atomic
from rgpu_core.gpu.buffer_comparison import Tolerance, find_mismatch
from rgpu_core.gpu.buffer_inputs import attribute_errors_to
from rgpu_core.gpu.configuration import RunConfiguration, find_key
from rgpu_core.gpu.configuration_editing import save_expected_values
from rgpu_core.gpu.fields import find_field
from rgpu_core.gpu.images import RgbaImage, compare_images, read_image, write_png
from rgpu_core.gpu.inputs import MAX_BUFFER_BYTES
from rgpu_core.gpu.run_model import FrameResult
from rgpu_core.gpu.values import BufferValue, ValueType, create_value_type, read_value, write_value

type RunOutput = BufferValue | RgbaImage

_IMAGE_KEY = "image"


class OutputMismatch(Struct, frozen=True):
    message: str
    # The key in `expect`, unless another variant was compared.
    key: str | None = None
    difference_image: RgbaImage | None = None


def _list_outputs(frame: FrameResult) -> dict[str, RunOutput]:
    return ({_IMAGE_KEY: frame.image} if frame.image else {}) | frame.buffers


def _find_output(configuration: RunConfiguration, key: str, frame: FrameResult) -> RunOutput:
    outputs = _list_outputs(frame)
    if (name := find_key(key, outputs)) is None:
        expected = f"expected one of {', '.join(outputs)}" if outputs else "it has no image and no writable buffer"
        message = f"the run has no output `{key}`; {expected}"
        raise configuration.create_error(("expect", key), message, suggest_name(key, outputs))
    if isinstance(outputs[name], RgbaImage) and configuration.expect[key].file is None:
        raise configuration.create_error(("expect", key), "expected `file` for an image")
    return outputs[name]


def check_expectations(
    configuration: RunConfiguration, frame: FrameResult, *, is_update: bool = False
) -> Iterator[OutputMismatch]:
    """An expectation that does not fit its output's type, or is unreadable, raises InputError unless `is_update`."""
    for key, expectation in configuration.expect.items():
        actual = _find_output(configuration, key, frame)
        path = None if expectation.file is None else configuration.resolve_path(expectation.file)
        if path and not path.exists():
            yield OutputMismatch(f"{path} does not exist; `rgpu-tui test --update` creates it", key)
            continue
        try:
            with attribute_errors_to(configuration, ("expect", key, *(() if path else ("values",)))):
                expected = _load_expected_output(actual, path, expectation.values)
        except InputError as error:
            if not is_update:
                raise
            yield OutputMismatch(error.message, key)
        else:
            if mismatch := _compare_outputs(expected, actual, expectation.tolerance):
                yield OutputMismatch(mismatch.message, key, mismatch.difference_image)


def _load_expected_output(actual: RunOutput, path: Path | None, values: object) -> RunOutput:
    """The fields that `values` omits are copied from `actual`."""
    if isinstance(actual, RgbaImage):
        assert path
        return read_image(path)
    if path:
        return replace(actual, data=read_bytes(path, limit=MAX_BUFFER_BYTES))
    write_value(create_value_type(actual.layout), values, data := bytearray(actual.data))
    return replace(actual, data=bytes(data))


def update_expectation(configuration: RunConfiguration, key: str, frame: FrameResult) -> None:
    actual, file = _find_output(configuration, key, frame), configuration.expect[key].file
    if isinstance(actual, RgbaImage):
        write_png(actual, configuration.resolve_path(str(file)))
    elif file is None:
        save_expected_values(configuration, key, actual.decode())
    else:
        write_atomic(configuration.resolve_path(file), actual.data)


def compare_frames(
    configuration: RunConfiguration, expected: FrameResult, actual: FrameResult
) -> OutputMismatch | None:
    """Two outputs that are within the tolerance of one expectation can differ by twice as much."""
    actual_outputs = _list_outputs(actual)
    for name, output in _list_outputs(expected).items():
        expectation = configuration.expect.get(find_key(name, configuration.expect) or name)
        tolerance = max(configuration.tolerance, 2 * expectation.tolerance if expectation else 0)
        # The optimizer of one variant can remove a binding that the shader never accesses.
        if name in actual_outputs and (mismatch := _compare_outputs(output, actual_outputs[name], tolerance)):
            return mismatch
    return None


def _compare_outputs(expected: RunOutput, actual: RunOutput, tolerance: float) -> OutputMismatch | None:
    if isinstance(expected, RgbaImage):
        assert isinstance(actual, RgbaImage)
        return _compare_images(expected, actual, tolerance)
    assert isinstance(actual, BufferValue)
    if len(expected.data) != len(actual.data):
        return OutputMismatch(f"{actual.name} has {len(actual.data)} bytes, expected {len(expected.data)}")
    limits = Tolerance(absolute=tolerance, applies_to_integers=True)
    if not (mismatch := find_mismatch(actual.layout, expected.data, actual.data, limits)):
        return None
    field = find_field(actual.layout, mismatch.offset)
    left, right = (read_value(ValueType(field.scalar_type), item.data, field.offset) for item in (actual, expected))
    count = "1 value differs" if mismatch.scalar_count == 1 else f"{mismatch.scalar_count} values differ"
    return OutputMismatch(
        f"{actual.name}{field.path} is {left}, expected {right}{_format_tolerance(tolerance)}; {count}"
    )


def _compare_images(expected: RgbaImage, actual: RgbaImage, tolerance: float) -> OutputMismatch | None:
    if (expected.width, expected.height) != (actual.width, actual.height):
        return OutputMismatch(
            f"the image is {actual.width}x{actual.height}, expected {expected.width}x{expected.height}"
        )
    difference = compare_images(expected, actual, tolerance)
    if not difference.first_pixel:
        return None
    x, y = difference.first_pixel
    left, right = (tuple(image.to_array()[y, x, :3].tolist()) for image in (actual, expected))
    message = (
        f"pixel ({x}, {y}) is {left}, expected {right}{_format_tolerance(tolerance)}; {difference.pixel_count} of "
        f"{actual.width * actual.height} pixels differ, by up to {difference.max_difference:.3g}"
    )
    return OutputMismatch(message, None, difference.image)


def _format_tolerance(tolerance: float) -> str:
    return f" ± {tolerance:g}" if tolerance else ""
