import re
import subprocess
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from rgpu_tui.app.styles import parse_ansi, style_text
from rgpu_tui.app.widgets.columns import COLUMN_GAP, Column, fit_column_widths
from rgpu_tui.formatting import escape_except_colors, escape_line, format_command, strip_directory_prefix


def test_long_line_is_truncated_before_layout():
    assert {len(convert("x" * 2**21)) for convert in (style_text, parse_ansi)} == {8001}


def test_formatted_command_round_trips_through_shell(tmp_path):
    flags = "-Za\x1f-Cb='c' \\ é"
    line = format_command(
        ["/bin/sh", "-c", 'printf "%s|%s" "$FLAGS" "$0"', "a b;$c"], str(tmp_path), [("FLAGS", flags)]
    )
    assert line.isprintable()
    assert subprocess.run(["/bin/bash", "-c", line], capture_output=True, text=True).stdout == f"{flags}|a b;$c"


@given(st.text(st.sampled_from("\x1b[]0;1m\x07\x9b\r\nHa\u202e")))
def test_control_characters_other_than_colors_are_escaped(text):
    assert escape_line(text).isprintable()
    assert re.sub(r"\x1b\[[0-9;]*m|\n", "", escape_except_colors(text)).isprintable()


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 8), st.integers(0, 3)), max_size=6), st.integers(58, 200))
def test_columns_fit_available_width(specs, available_width):
    columns = [Column(min_width=min_width, hide_priority=priority) for _, min_width, priority in specs]
    content_widths = [content_width for content_width, _, _ in specs]
    widths = fit_column_widths(columns, content_widths, available_width)
    assert sum(width + COLUMN_GAP for width in widths if width) - COLUMN_GAP <= available_width
    for column, content_width, width in zip(columns, content_widths, widths, strict=True):
        assert width or column.hide_priority or not content_width


def test_directory_prefix_is_stripped_only_at_start_of_path():
    message = "/src/Cargo.toml: \x1b[0m/src/a/src/lib.rs uses `/src/b.rs` and /other/src/c.rs"
    assert (
        strip_directory_prefix(message, Path("/src"))
        == "Cargo.toml: \x1b[0ma/src/lib.rs uses `b.rs` and /other/src/c.rs"
    )
