import os
import sys

import pytest

from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.programs import resolve_command
from tests.support import write_files


@pytest.fixture
def env(tmp_path, monkeypatch):
    """The current directory is first on the PATH, and has a file with the name of each program."""
    names = [f"{directory}/{name}" for directory in ("project", "bin") for name in ("code", "code.cmd", "cargo.exe")]
    write_files(tmp_path, dict.fromkeys([*names, "project/untrusted", "project/untrusted.exe"], "#!/bin/sh\n"))
    for path in tmp_path.glob("*/*"):
        path.chmod(0o755)
    monkeypatch.chdir(tmp_path / "project")
    return {"PATH": os.pathsep.join(["", ".", str(tmp_path / "bin")])}


def test_current_directory_is_not_searched(env, job):
    with pytest.raises(NotReadyError, match="cannot run untrusted: it is not on the PATH"):
        job.run(["untrusted"], env=env)


def test_windows_adds_suffixes_and_rejects_batch_metacharacters(env, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert resolve_command(["code", "a b.rs"], env) == [str(tmp_path / "bin/code.cmd"), "a b.rs"]
        assert resolve_command(["cargo", "a&b"], env) == [str(tmp_path / "bin/cargo.exe"), "a&b"]
        with pytest.raises(InputError, match="batch file"):
            resolve_command(["code", "a&b.rs"], env)
