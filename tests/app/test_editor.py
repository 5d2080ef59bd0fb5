import pytest

from rgpu_core.base.diagnostics import Location
from rgpu_tui.app.editor import build_editor_command


@pytest.mark.parametrize(
    ("editor", "expected"),
    [("nvim", ["nvim", "+7", "/a {b}.rs"]), ("code --wait", ["code", "--wait", "--goto", "/a {b}.rs:7"])],
)
def test_editor_command_includes_line_number(editor, expected, monkeypatch):
    monkeypatch.setenv("VISUAL", editor)
    assert build_editor_command(Location("/a {b}.rs", 7)) == expected
