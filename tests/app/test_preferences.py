import pytest

from rgpu_tui.app.state.preferences import WorkspaceSelection, get_preferences_path, load_preferences, save_preferences
from tests.support import write_files


def test_preferences_from_0_1_0_are_preserved():
    get_preferences_path().parent.mkdir(parents=True)
    get_preferences_path().write_text(
        '{"format":1,"theme":"rgpu-light","places":{"/w":'
        '{"crate":"/w/shaders","variant":"draw","baselines":{"/w/shaders":"draw vulkan1.2"}}}}'
    )
    save_preferences(selections={"/other": WorkspaceSelection()})
    stored_preferences = load_preferences()
    assert stored_preferences.theme == "rgpu-light"
    assert stored_preferences.selections["/w"] == WorkspaceSelection(
        "/w/shaders", "draw", {"/w/shaders": "draw vulkan1.2"}
    )


@pytest.mark.parametrize("conflicting_path", ["rgpu-tui", "rgpu-tui/app.json/file"])
def test_unwritable_state_directory_is_ignored(conflicting_path, tmp_path):
    write_files(tmp_path / "state", {conflicting_path: "existing"})
    save_preferences(theme="nord")
    assert (load_preferences().theme, (tmp_path / "state" / conflicting_path).read_text()) == ("", "existing")


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"theme": 3}', b"[]"])
def test_corrupt_preferences_load_as_defaults(content):
    save_preferences(theme="nord")
    get_preferences_path().write_bytes(content)
    assert load_preferences().theme == ""


@pytest.mark.parametrize(
    ("content", "theme"), [(b'{"format": 2, "theme": "nord", "more": 1}', "nord"), (b'{"format": 2, "places": []}', "")]
)
def test_newer_format_is_not_overwritten(content, theme):
    save_preferences(theme="other")
    get_preferences_path().write_bytes(content)
    save_preferences(theme="other")
    assert (load_preferences().theme, get_preferences_path().read_bytes()) == (theme, content)
