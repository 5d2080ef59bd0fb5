import sys
from pathlib import Path

from rgpu_core.base.files import write_atomic


def test_replace_is_retried_on_windows(tmp_path, monkeypatch):
    replace, errors = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def replace_after_two_errors(source, path):
        if errors:
            raise errors.pop()
        return replace(source, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_after_two_errors)
        patch.setattr(sys, "platform", "win32")
        write_atomic(tmp_path / "shader.spv", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]
