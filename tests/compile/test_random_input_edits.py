"""After any sequence of edits, a build's output has the expected markers and equals the output of a fresh copy.

For a long run, set RGPU_EDIT_SEEDS to the number of sequences, and RGPU_EDIT_COPY_INTERVAL to 1.
"""

import contextlib
import itertools
import os
import random
import shutil

import pytest

from rgpu_core import Job, RgpuError, Workbench
from rgpu_core.events import CommandStarted, Logged, PassFinished
from tests.compile.editable_workspace import VALUE_COUNTS, VARIABLE_KINDS, EditableWorkspace, commit_git_revisions
from tests.compile.helpers import extract_markers
from tests.support import TOOLCHAIN

SEED_COUNT = int(os.environ.get("RGPU_EDIT_SEEDS", "1"))
COPY_INTERVAL = int(os.environ.get("RGPU_EDIT_COPY_INTERVAL", "12"))
# About the number of events in a build that runs cargo, until the end of rustc's front end.
MAX_EVENT_INDEX = 24


def build_module(root, job=None):
    result = Workbench(root, toolchain=TOOLCHAIN).build(["gpu"], job=job or Job(consent=True))
    assert result.ok or job, "\n".join(map(str, (result.variants[0].error, *result.diagnostics)))
    return result.modules[0].path if result.ok else None


def build_with_concurrent_edit(root, event_index, edit):
    """The result is unspecified. The edit follows the build if that has fewer events."""
    counter, pending_edits = itertools.count(), [edit]

    def handle_event(event):
        if isinstance(event, CommandStarted | Logged | PassFinished) and next(counter) == event_index:
            pending_edits.pop()()

    with contextlib.suppress(RgpuError):
        build_module(root, Job(handle_event, consent=True))
    for pending_edit in pending_edits:
        pending_edit()


@pytest.mark.compiler
@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_output_equals_a_fresh_copy_after_random_edits(tmp_path, monkeypatch, git_repository, seed):
    """Two checkouts of one project share a target directory. Half of the edits get an older mtime."""
    rng, revisions = random.Random(seed), commit_git_revisions(git_repository)
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "target"))
    workspaces = [EditableWorkspace(tmp_path / name, git_repository.url, revisions) for name in ("first", "second")]
    history = []

    def edit_input(workspace, kind, new_value, backdate):
        history.append((workspaces.index(workspace), kind, new_value, backdate))
        if kind in VARIABLE_KINDS:
            monkeypatch.setenv(kind, "x" * new_value)
        else:
            workspace.values[kind] = new_value
            workspace.write_sources(backdate=backdate)

    def generate_edit(workspace, kind):
        value = len(os.environ.get(kind, "")) if kind in VARIABLE_KINDS else workspace.values[kind]
        new_value, backdate = (value + rng.randrange(1, VALUE_COUNTS[kind])) % VALUE_COUNTS[kind], rng.random() < 0.5
        return lambda: edit_input(workspace, kind, new_value, backdate)

    outputs = {}
    for workspace in workspaces:
        outputs[workspace] = (build_module(workspace.project.root), workspace.compute_markers())
    for step, kind in enumerate(rng.sample(list(VALUE_COUNTS), len(VALUE_COUNTS)), 1):
        workspace = rng.choice(workspaces)
        root = workspace.project.root
        if kind not in VARIABLE_KINDS and rng.random() < 0.3:
            # The first edit gives the build some work, and the second one may revert it.
            generate_edit(workspace, rng.choice([kind, "source", "path dependency"]))()
            history.append(f"during event {(event_index := rng.randrange(MAX_EVENT_INDEX))}")
            build_with_concurrent_edit(root, event_index, generate_edit(workspace, kind))
        else:
            generate_edit(workspace, kind)()
        if kind in ("dependency version", "git revision", "git patch") and rng.random() < 0.5:
            history.append("update Cargo.lock")
            workspace.project.update_lockfile()
        outputs[workspace] = (module_path := build_module(root), workspace.compute_markers())
        for path, markers in outputs.values():
            assert extract_markers(path.read_bytes()) == markers, history

        # Nothing has changed since that build, so another one must start no process.
        events = []
        build_module(root, Job(events.append))
        assert not any(isinstance(event, CommandStarted) for event in events), history

        if step % COPY_INTERVAL == 0:
            # A copy at another path has no cached base module and no build directory.
            with monkeypatch.context() as patch:
                patch.delenv("CARGO_TARGET_DIR")
                copy = shutil.copytree(root, tmp_path / f"copy {os.urandom(3).hex()}", symlinks=True)
                assert build_module(copy).read_bytes() == module_path.read_bytes(), history
            shutil.rmtree(copy)
