import pytest

from rgpu_core.base.diagnostics import SettingFix
from rgpu_core.build.drafts import DraftEditor
from rgpu_core.settings.model import LinkOptions, Variant
from rgpu_core.settings.schema import Overrides


def create_editor(overrides=None, **link_options):
    return DraftEditor(Variant(link=LinkOptions(**link_options)), overrides or Overrides())


def test_polyfilling_removes_capability_and_keeps_unrelated_overrides():
    editor = create_editor(Overrides(optimise=False), capabilities=frozenset({"Int64", "Int8"}))
    expected = Overrides(optimise=False, capabilities=("Int8",), polyfills=("int64",))
    assert editor.set_modes({"Int64": "polyfilled"}) == expected


def test_unchanged_mode_adds_no_override():
    assert create_editor(capabilities=frozenset({"Int64"})).set_modes({"Int64": "allowed"}) == Overrides()


@pytest.mark.parametrize(
    ("key", "value"), [("capabilities", "Float64"), ("extensions", "SPV_KHR_shader_clock"), ("polyfills", "int16")]
)
def test_fix_overrides_its_setting(key, value):
    assert create_editor().apply_fix(SettingFix("title", key, value)) == Overrides(**{key: (value,)})


def test_polyfill_takes_precedence_over_auto():
    editor = create_editor(auto=True, polyfills=frozenset({"int64"}))
    assert (editor.get_mode("Int64"), editor.get_mode("Int8")) == ("polyfilled", "allowed")


def test_auto_survives_capability_edit_until_toggled():
    editor = create_editor(auto=True, capabilities=frozenset({"Int8"}))
    assert editor.set_modes({"Int16": "allowed"}).capabilities == ("Int16", "Int8", "auto")
    assert editor.toggle_auto().capabilities == ("Int8",)


def test_device_clears_target_and_capability_overrides():
    editor = create_editor(Overrides(target=("vulkan1.1",), capabilities=("Int64",), optimise=False))
    assert editor.set_device("webgpu") == Overrides(device="webgpu", optimise=False)
