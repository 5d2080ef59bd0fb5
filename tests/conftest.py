import functools
import gc
import os
import shutil
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.cache.store import INSTALLATION_KINDS, CacheStore
from tests.support import (
    REPOSITORY,
    RUST_GPU_VERSION,
    TOOLCHAIN,
    bind_toolchain,
    has_toolchain,
    require_base_module,
    skip_or_fail,
)
lazy from rgpu_core.demo.prebuilt import find_prebuilt_result
lazy from rgpu_core.demo.workspace import SHADER_CRATE, write_demo
lazy from rgpu_core.gpu.devices import find_device
lazy from rgpu_core.settings.model import LinkOptions, Variant
lazy from rgpu_core.toolchain.conda import CondaSpec, ensure_conda_tool, get_native_root
lazy from rgpu_core.toolchain.provision import provision_version
lazy from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools
lazy from rgpu_core.workspace.scan import scan_workspace
lazy from tests.link.helpers import create_linker

_CACHE_SUFFIX = "-tests"
# These need a Rust installation, but not the rust-gpu compiler.
_TESTS_THAT_RUN_CARGO = (
    "test_doctor",
    "test_doctor_with_a_missing_toolchain_exits_3",
    "test_new_target_directory_is_accepted_by_cargo_clean",
    "test_cargo_and_the_watcher_detect_a_new_source",
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=20_000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))
# A background run inherits an ignored SIGINT, and would pass it on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The same threshold as in the command, because frequent collections only cost time.
gc.set_threshold(50_000)


def pytest_configure():
    """Use a persistent cache next to the user's. Backends and tools take minutes to install, so they are shared."""
    user_store = CacheStore(read_context())
    # An xdist worker inherits the variable.
    if user_store.root.name.endswith(_CACHE_SUFFIX):
        return
    os.environ["RGPU_CACHE_DIR"] = f"{user_store.root}{_CACHE_SUFFIX}"
    test_store = CacheStore(read_context())
    test_store.root.mkdir(parents=True, exist_ok=True)
    for kind in INSTALLATION_KINDS:
        user_store.get_directory(kind).mkdir(parents=True, exist_ok=True)
        if not test_store.get_directory(kind).exists():
            test_store.get_directory(kind).symlink_to(user_store.get_directory(kind))


def pytest_runtest_setup(item):
    if item.originalname in _TESTS_THAT_RUN_CARGO and not shutil.which("cargo"):
        skip_or_fail("requires cargo")
    if item.get_closest_marker("compiler"):
        if not has_toolchain():
            skip_or_fail(f"requires the toolchain {TOOLCHAIN}: see scripts/toolchain, or set RGPU_TOOLCHAIN")
        _install_compiler()


@functools.cache
def _install_compiler():
    """The first installation takes longer than the tests' build timeouts."""
    job = bind_toolchain()
    ensure_spirv_tools(job, provision_version(RUST_GPU_VERSION, job))


@pytest.fixture(scope="session", autouse=True)
def _isolated_user_state(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("user")))
        patch.delenv("RGPU_TOOLCHAIN", raising=False)
        yield


@pytest.fixture
def events():
    return []


@pytest.fixture
def job(events):
    """Consents to installations and appends to `events`. It reads the environment on first use."""
    return Job(events.append, consent=True)


@pytest.fixture
def context():
    return read_context()


@pytest.fixture(scope="session")
def tools():
    try:
        return ensure_spirv_tools(Job(consent=True))
    except NotReadyError as error:
        skip_or_fail(f"requires spirv-tools: {error.message}")


@pytest.fixture(scope="session")
def lavapipe():
    """The CPU Vulkan driver. Its `env` selects it for another process."""
    try:
        return find_device(Job(consent=True), "lavapipe")
    except NotReadyError as error:
        skip_or_fail(f"requires lavapipe: {error.message}")


@pytest.fixture(scope="session")
def glsl_compiler(tmp_path_factory):
    """A function that compiles GLSL with glslang."""
    try:
        prefix = ensure_conda_tool(CondaSpec("glslang", ("glslang",), "compile GLSL"), Job(consent=True))
    except NotReadyError as error:
        skip_or_fail(f"requires glslang: {error.message}")
    glslang, output = get_native_root(prefix) / "bin/glslang", tmp_path_factory.mktemp("glsl") / "out.spv"

    def compile_glsl(stage, source, env="vulkan1.2", flags=()):
        command = [glslang, "--stdin", "-S", stage, "--target-env", env, *flags, "-o", output]
        result = subprocess.run(command, input="#version 460\n" + source, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout
        return output.read_bytes()

    return compile_glsl


@pytest.fixture(scope="session")
def demo_base_module(tmp_path_factory):
    """The demo's prebuilt base module, with its sources on disk."""
    root = write_demo(tmp_path_factory.mktemp("prebuilt") / "demo")
    context = read_context()
    crate = scan_workspace(root, context).get_crate(SHADER_CRATE)
    return require_base_module(find_prebuilt_result(crate, Variant(link=LinkOptions()), context))


@pytest.fixture(scope="session")
def demo_linker(demo_base_module):
    return create_linker(demo_base_module)


@pytest.fixture
def demo(tmp_path):
    """A new copy of the demo workspace."""
    return write_demo(tmp_path / "demo")


@pytest.fixture(scope="session")
def reflect_corpus():
    """The test modules and golden files of SPIRV-Reflect, which are stored outside the repository."""
    directory = REPOSITORY.parent / "shared" / "spirv-reflect"
    if not directory.is_dir():
        skip_or_fail("requires SPIRV-Reflect's test files in ../shared/spirv-reflect")
    return directory
