"""Column alignment, measured in terminal columns."""

import click
import pytest

from rgpu_tui.cli.tables import format_table, truncate_to_width


def test_wide_and_combining_characters_are_aligned():
    lines = format_table(("name", ">size"), [("着色器", 1), ("cafe\u0301", 20), ("blur", "三")])
    assert list(map(click.unstyle, lines)) == ["name    size", "着色器     1", "cafe\u0301      20", "blur      三"]


@pytest.mark.parametrize(("max_width", "expected"), [(0, ""), (2, "a"), (3, "a着"), (9, "a着色")])
def test_truncation_does_not_split_a_wide_character(max_width, expected):
    assert truncate_to_width("a着色", max_width) == expected
