import pytest

from tests.toolchain.helpers import write_checkout, write_shader


@pytest.fixture(autouse=True)
def _environment_without_overrides(monkeypatch):
    for name in ("RGPU_BACKEND", "RGPU_SPIRV_TOOLS", "RUSTUP_TOOLCHAIN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache. cargo-gpu's cache is empty too."""
    monkeypatch.setenv("RGPU_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "os-cache"))
    return tmp_path / "cache"


@pytest.fixture
def rustup_home(tmp_path, monkeypatch, cache):
    """An empty rustup home, with an empty PATH."""
    (tmp_path / "rustup/toolchains").mkdir(parents=True)
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "rustup"))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "rustup"


@pytest.fixture
def checkout(tmp_path):
    return write_checkout(tmp_path / "rust-gpu")


@pytest.fixture
def shader(tmp_path, checkout, cache):
    """A crate with a path dependency on the spirv-std of `checkout`."""
    return write_shader(tmp_path / "work", 'spirv-std = { path = "../rust-gpu/crates/spirv-std" }')
