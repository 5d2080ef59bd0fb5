import json
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from rgpu_tui.cli.main import run_cli


@pytest.fixture
def cli(capsys, monkeypatch):
    """An in-process `tests.support.run_command`. Unexpected exceptions propagate to the test."""

    def run_in_process(*arguments, cwd=None, env=None):
        argv = list(map(str, arguments))
        with monkeypatch.context() as patch:
            patch.chdir(cwd or Path.cwd())
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            result = CompletedProcess(argv, run_cli(argv), *capsys.readouterr())
        result.document = json.loads(result.stdout) if "--json" in argv else None
        return result

    return run_in_process
