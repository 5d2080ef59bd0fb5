import os

import filelock
import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import InputError
from rgpu_core.cache.gc import CACHE_KINDS, list_cache, prune_cache
from rgpu_core.cache.store import CacheKind
from tests.support import (
    write_files,
)
from tests.toolchain.helpers import collect_log_text

KEY = "0123456789abcdef0123"
FILES = {
    f"backends/{KEY}/librustc_codegen_spirv.so": "b" * 900,
    f"backends/{KEY}/label.txt": "rustc_codegen_spirv 0.11.0 for stable",
    "tools/spirv-tools-0123abcd/bin/spirv-opt": "t" * 500,
    "tools/lavapipe-0123abcd.partial/part": "p" * 7,
    f"masters/{KEY}/first.spv": "m" * 100,
    f"masters/{KEY[::-1]}/second.spv": "m" * 20,
    # RGPU_CACHE_DIR may point to a directory that contains unrelated files.
    "tools/unrelated/file": "unrelated",
    "masters/thesis.tex": "unrelated",
    "notes.txt": "unrelated",
}


@pytest.fixture
def populated_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path))
    return write_files(tmp_path, FILES)


def list_remaining_files(cache):
    return {name for name in FILES if (cache / name).exists()}


def test_list_has_a_row_per_installation_and_per_other_kind(populated_cache):
    os.link(populated_cache / f"masters/{KEY}/first.spv", populated_cache / f"masters/{KEY}/hard_link.spv")
    assert [(row.description, row.entries, row.bytes) for row in list_cache(read_context())] == [
        ("rustc_codegen_spirv 0.11.0 for stable", 1, 900),
        ("spirv-tools", 1, 500),
        ("compiled base modules", 2, 120),
        ("incomplete installation", 1, 7),
    ]


def test_prune_keeps_installations_by_default_and_never_removes_unrelated_files(populated_cache, job):
    assert sum(row.bytes for row in prune_cache(job)) == 127
    assert [row.kind for row in prune_cache(job, ["tools"])] == ["tools"]
    assert [row.kind for row in prune_cache(job, include_installations=True)] == ["backends"]
    assert list_remaining_files(populated_cache) == {name for name, text in FILES.items() if text == "unrelated"}
    with pytest.raises(InputError, match="unknown cache kind `backend`"):
        prune_cache(job, ["backend"])


def test_prune_by_age_removes_only_unused_entries(populated_cache, job):
    os.utime(populated_cache / f"masters/{KEY}/first.spv", (0, 0))
    prune_cache(job, include_installations=True, unused_days=30)
    assert FILES.keys() - list_remaining_files(populated_cache) == {f"masters/{KEY}/first.spv"}


def test_prune_skips_a_locked_installation(populated_cache, job, events):
    with filelock.FileLock(populated_cache / "tools/lavapipe-0123abcd.lock"):
        prune_cache(job)
    assert "tools/lavapipe-0123abcd.partial/part" in list_remaining_files(populated_cache)
    assert "in use" in collect_log_text(events)


def test_every_kind_except_locks_is_listed():
    assert CACHE_KINDS.keys() == set(CacheKind) - {CacheKind.LOCKS}
