import re
import subprocess

import pytest
from msgspec.structs import replace

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import compute_digest
from rgpu_core.demo.prebuilt import PREBUILT_MODULE_PATHS, find_prebuilt_result
from rgpu_core.demo.workspace import read_demo_files, write_demo
from rgpu_core.settings.model import CompileOptions, LinkOptions, Variant
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.targets import VULKAN_1_0
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.workspace.scan import scan_workspace
from tests.link.helpers import create_linker
from tests.support import append_text, bind_toolchain, compile_base_module, require_base_module, requires_main_release

VARIANT = Variant(link=LinkOptions())
STALE_MESSAGE = "the prebuilt base module is stale: run scripts/build_demo_base_module.py"


def find_base_module(root, variant=VARIANT):
    context = read_context()
    result = find_prebuilt_result(scan_workspace(root, context).get_crate("shaders"), variant, context)
    return result and require_base_module(result)


def test_write_demo_keeps_edits_and_restores_missing_files(demo):
    append_text(demo / "shaders/src/lib.rs", "// user content\n")
    (demo / "common/src/lib.rs").unlink()
    write_demo(demo)
    assert (demo / "shaders/src/lib.rs").read_text().endswith("// user content\n")
    assert (demo / "common/src/lib.rs").read_bytes() == read_demo_files()["common/src/lib.rs"]


def test_write_demo_rejects_a_non_empty_directory(tmp_path):
    (tmp_path / "Cargo.toml").write_text("user content")
    with pytest.raises(InputError, match="not empty"):
        write_demo(tmp_path)
    with pytest.raises(InputError, match=r"Cargo\.toml"):
        write_demo(tmp_path / "Cargo.toml")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("Cargo.toml", "user content")]


@pytest.mark.parametrize(("options", "path"), PREBUILT_MODULE_PATHS.items())
def test_prebuilt_module_matches_the_source_digest(demo, options, path):
    base_module = find_base_module(demo, replace(VARIANT, compile=options))
    assert base_module is not None, STALE_MESSAGE
    assert base_module.digest == compute_digest(path.read_bytes()), STALE_MESSAGE


@pytest.mark.parametrize("module_path", PREBUILT_MODULE_PATHS.values())
def test_prebuilt_module_embeds_only_demo_sources_and_no_local_path(module_path):
    index, demo_files = ModuleIndex(Module.from_file(module_path)), read_demo_files()
    sources = EmbeddedSources(index)
    assert sources.files
    assert {file: sources.get_text(file).encode() for file in sources.files}.items() <= demo_files.items()
    paths = set(re.findall(r"[\w./:\\-]+\.rs", module_path.read_bytes().decode(errors="replace")))
    assert not [
        path for path in paths if not path.endswith(tuple(demo_files)) and not re.search("/(rust|crates)/", path)
    ]
    assert not re.search(rb"\.cargo|rustlib|/tmp/|/home/|/root/", module_path.read_bytes())


@pytest.mark.parametrize(
    ("file", "text", "is_prebuilt_valid"),
    [
        ("common/src/lib.rs", "// edited\n", False),
        ("shaders/src/draw.rs", "\n", False),
        ("shaders/build.rs", "fn main() {}\n", False),
        ("Cargo.toml", "[profile.release]\nopt-level = 0\n", False),
        ("Cargo.lock", "broken", False),
        ("host/src/main.rs", "// edited\n", True),
        ("shaders/Cargo.toml", '[package.metadata.rgpu.variants.old]\ntarget = "vulkan1.0"\n', True),
    ],
)
def test_editing_a_compiler_input_invalidates_the_prebuilt_module(demo, file, text, is_prebuilt_valid):
    append_text(demo / file, text)
    assert (find_base_module(demo) is not None) == is_prebuilt_valid


def test_prebuilt_module_requires_default_compile_options(demo, monkeypatch):
    assert find_base_module(demo, Variant(link=LinkOptions(target=VULKAN_1_0, auto=True)))
    assert find_base_module(demo, replace(VARIANT, compile=CompileOptions(panic_strategy="unreachable"))) is None
    monkeypatch.setenv("RUSTGPU_RUSTFLAGS", "-Copt-level=1")
    assert find_base_module(demo) is None


@pytest.mark.compiler
@requires_main_release
def test_prebuilt_and_compiled_modules_link_to_the_same_bytes(demo, job, tools):
    crate = scan_workspace(demo, job.context).get_crate("shaders")
    base_module = compile_base_module(crate, VARIANT, provision_compiler(crate, bind_toolchain(job)), job)
    prebuilt = find_base_module(demo)
    options = LinkOptions(capabilities=frozenset({"Int64"}), extensions=frozenset())
    expected, actual = (create_linker(module).link(options, tools, job)[0].data for module in (base_module, prebuilt))
    assert actual == expected, STALE_MESSAGE
    for field in ("injected_features", "opt_level", "target"):
        assert getattr(prebuilt, field) == getattr(base_module, field), STALE_MESSAGE


@pytest.mark.compiler
def test_host_crate_runs_on_the_default_toolchain(demo):
    result = subprocess.run(["cargo", "run", "--locked", "-qp", "host"], cwd=demo, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "#" in result.stdout
