import pytest

from tests.contract.helpers import TOOLCHAIN, copy_fixture, run_command


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("RGPU_TOOLCHAIN", raising=False)
    return tmp_path / "state/rgpu-tui"


@pytest.fixture
def glsl_workspace(tmp_path):
    """A modifiable copy of the GLSL fixture, which builds without a Rust compiler."""
    return copy_fixture("glsl", tmp_path)


@pytest.fixture(scope="session")
def built_workspace(tmp_path_factory):
    """The GLSL fixture with its output in `out`. Tests must not modify it."""
    root = copy_fixture("glsl", tmp_path_factory.mktemp("contract"))
    run_command("build", "--yes", "-o", "out", "--bindings", "out/shaders.rs", cwd=root)
    return root


@pytest.fixture(scope="session")
def compute_module(built_workspace):
    return built_workspace / "out/desktop/scale.comp.spv"


@pytest.fixture(scope="session")
def rust_workspace(tmp_path_factory):
    """The Rust fixture with its output in `out`. Tests must restore any file that they modify."""
    root = copy_fixture("rust", tmp_path_factory.mktemp("contract"))
    run_command("build", "--yes", "--toolchain", TOOLCHAIN, "-o", "out", "--bindings", "out/shaders.rs", cwd=root)
    return root
