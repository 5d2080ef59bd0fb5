"""Rich's ANSI decoder is the independent reader of the half blocks."""

import base64
import io
import re
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text
from textual.strip import Strip

from rgpu_tui import terminal_image
from rgpu_tui.app.widgets.ansi_strip import AnsiStrip

CONSOLE = Console(file=io.StringIO(), color_system="truecolor")
images = arrays(np.uint8, st.tuples(st.sampled_from([2, 4]), st.integers(1, 6), st.just(3)))


def decode_segments(segments):
    """Return the upper and the lower row of pixels."""
    styles = [segment.style for segment in segments for character in segment.text if character == "▀"]
    return [[list(getattr(style, layer).get_truecolor()) for style in styles] for layer in ("color", "bgcolor")]


def decode_lines(lines):
    return [row for line in lines for row in decode_segments(Text.from_ansi(line).render(CONSOLE))]


@given(images)
def test_half_blocks_have_the_exact_colors(pixels):
    lines = terminal_image.encode_half_blocks(pixels, "truecolor")
    assert decode_lines(lines) == pixels.tolist()
    width = pixels.shape[1]
    strips = [AnsiStrip(Strip.blank(width + 3), 1, line, width) for line in lines]
    assert [row for strip in strips for row in decode_segments(strip)] == pixels.tolist()
    assert decode_lines(strip.render(CONSOLE) for strip in strips) == pixels.tolist()
    assert {strip.text for strip in strips} == {f" {'▀' * width}  "}


@given(images)
def test_256_colors_are_the_nearest_of_the_palette(pixels):
    palette = np.array(
        [Text.from_ansi(f"\x1b[38;5;{n}m ").spans[0].style.color.get_truecolor() for n in range(16, 256)]
    )
    decoded_pixels = np.array(decode_lines(terminal_image.encode_half_blocks(pixels, "256")))
    min_errors = ((palette - pixels[:, :, None].astype(int)) ** 2).sum(axis=3).min(axis=2)
    assert (((decoded_pixels - pixels) ** 2).sum(axis=2) == min_errors).all()


def test_without_color_brightness_selects_a_shade():
    pixels = np.array([[[level] * 3 for level in (0, 128, 255)]] * 2, np.uint8)
    assert terminal_image.encode_half_blocks(pixels, "none") == [" ▒█"]


def test_kitty_commands_transmit_the_pixels_in_chunks():
    pixels = np.random.default_rng(1).integers(0, 256, (40, 60, 3), np.uint8)
    commands = terminal_image.encode_kitty_image(pixels, 77, 30, 10)
    chunks = re.findall(r"\x1b_G([\w=,]+);([\w+/=]{1,4096})\x1b\\", commands)
    assert "".join(f"\x1b_G{keys};{payload}\x1b\\" for keys, payload in chunks) == commands
    first_keys, *other_keys = [set(keys.split(",")) for keys, _ in chunks]
    assert first_keys >= {"a=T", "U=1", "i=77", "f=24", "o=z", "s=60", "v=40", "c=30", "r=10", "q=2", "m=1"}
    assert other_keys == [{"q=2", "m=1"}, {"q=2", "m=0"}]
    assert zlib.decompress(base64.b64decode("".join(payload for _, payload in chunks))) == pixels.tobytes()


def test_kitty_placeholders_take_one_cell_each():
    # The 2x2 example of the protocol's specification.
    assert terminal_image.format_kitty_placeholders(42, 2, 2) == [
        "\x1b[38;5;42m\U0010eeee\u0305\u0305\U0010eeee\u0305\u030d\x1b[0m",
        "\x1b[38;5;42m\U0010eeee\u030d\u0305\U0010eeee\u030d\u030d\x1b[0m",
    ]
    (line,) = terminal_image.format_kitty_placeholders(42, terminal_image.MAX_KITTY_CELLS, 1)
    assert cell_len(Text.from_ansi(line).plain) == terminal_image.MAX_KITTY_CELLS == 198


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"TERM": "xterm-kitty"}, True),
        ({"TERM": "xterm-ghostty", "ZELLIJ": "0"}, False),
        ({"TERM": "tmux-256color", "KITTY_WINDOW_ID": "1"}, False),
        ({"TERM": "xterm-kitty", "RGPU_GRAPHICS": "half-blocks"}, False),
        ({"TERM": "xterm", "RGPU_GRAPHICS": "Kitty"}, True),
    ],
)
def test_kitty_detection(environment, expected):
    assert terminal_image.supports_kitty_graphics(environment) == expected
