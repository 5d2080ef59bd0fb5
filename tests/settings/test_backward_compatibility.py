"""Every key that release 0.1.0 documents for the `rgpu` tables. Existing projects use them, so do not edit these."""

from pathlib import Path

from msgspec.structs import replace

from rgpu_core.settings.model import CompileOptions, LinkOptions, Variant
from rgpu_core.settings.rule_model import RuleTool
from rgpu_core.spirv.targets import SPV_1_5, VULKAN_1_1, VULKAN_1_3
from tests.settings.helpers import resolve_crate

WORKSPACE = """
    [workspace.metadata.rgpu]
    output-dir = "assets"

    [workspace.metadata.rgpu.variants.phone]
    device = "android-baseline-2022"

    [workspace.metadata.rgpu.rule.all]
    implies = ["glsl", "cuda"]

    [workspace.metadata.rgpu.tools]
    glslang = "16.1"
"""
PACKAGE = """
    [package.metadata.rgpu]
    manifest-file = "shaders.json"
    target-dir-path = "gpu"
    bindings = "../host/shaders.rs"
    rules = ["all"]
    sources = ["kernels/**", "one.comp"]

    [package.metadata.rgpu.variants."every key"]
    target = ["vulkan1.3", "spv1.5"]
    capabilities = ["Int64", "auto"]
    extensions = ["SPV_KHR_ray_query"]
    polyfills = ["int8", "int16"]
    entry-points = ["hash", "post::*"]
    multimodule = true
    max-bytes = 65536
    spirv-metadata = "name-variables"
    preserve-bindings = true
    optimise = false
    validate = false
    repair = false
    wide-instructions = true
    relax-struct-store = true
    relax-logical-pointer = true
    relax-block-layout = true
    uniform-buffer-standard-layout = true
    scalar-block-layout = true
    skip-block-layout = true
    features = ["low-memory"]
    default-features = false
    release = false
    deny-warnings = true
    shader-panic-strategy = "debug-printf+inputs+backtrace"
    extra-args = ["--no-compact-ids"]

    [package.metadata.rgpu.variants.custom]
    device = "./profiles.json#new"

    [package.metadata.rgpu.rule.cuda]
    extensions = [".cu"]
    outer-extensions = [".in"]
    entry-mark = "__global__"
    command = ["nvcc", "-MF", "{depfile}", "-I{crate}", "-I{workspace}", "{{{spirv-minor}}}", "{output}", "{source}"]
    output = "ptx"
    inputs = ["include/*"]
    platforms = ["linux-64", "win-64"]
    tools.cuda-nvcc-impl = ">=12"
    tools.helper = { version = "1.2", from = "pypi", bin = "pkg/bin", platforms = ["win-64"] }
"""
PROFILES = """{"capabilities": {}, "profiles": {
    "old": {"api-version": "1.0.0", "capabilities": []},
    "new": {"api-version": "1.1.0", "capabilities": [], "profiles": ["VP_KHR_roadmap_2022"]}}}"""


def test_release_0_1_0_tables_resolve_unchanged(tmp_path):
    (tmp_path / "gpu").mkdir()
    (tmp_path / "gpu/profiles.json").write_text(PROFILES)
    settings = resolve_crate(tmp_path, PACKAGE, WORKSPACE)
    phone, first_variant, second_variant, custom_variant = settings.variants

    link = LinkOptions(
        target=VULKAN_1_3,
        capabilities=frozenset({"Int64"}),
        auto=True,
        extensions=frozenset({"SPV_KHR_ray_query", "SPV_KHR_non_semantic_info"}),
        polyfills=frozenset({"int8", "int16"}),
        entry_points=("hash", "post::*"),
        multimodule=True,
        preserve_bindings=True,
        metadata="name-variables",
        validator=(
            *("relax-struct-store", "relax-logical-pointer", "relax-block-layout"),
            *("uniform-buffer-standard-layout", "scalar-block-layout", "skip-block-layout"),
        ),
        optimise=False,
        validate=False,
        repair=False,
        wide_instructions=True,
    )
    compile_options = CompileOptions(
        features=("low-memory",),
        default_features=False,
        release=False,
        panic_strategy="debug-printf+inputs+backtrace",
        deny_warnings=True,
        extra_args=("--no-compact-ids",),
        target_dir=Path("gpu"),
    )
    assert first_variant == Variant(name="every key", link=link, compile=compile_options, max_bytes=65536)
    assert second_variant == replace(first_variant, link=replace(link, target=SPV_1_5))
    assert (phone.name, phone.device, phone.link.target) == ("phone", "android-baseline-2022", VULKAN_1_1)
    assert (custom_variant.device, custom_variant.link.target) == (f"{tmp_path / 'gpu/profiles.json'}#new", VULKAN_1_3)

    assert (settings.output_dir, settings.bindings) == (tmp_path / "assets", tmp_path / "host/shaders.rs")
    assert (settings.manifest_file, settings.sources, settings.notes) == (
        "shaders.json",
        ("kernels/**", "one.comp"),
        (),
    )

    _, glsl, cuda = settings.rules
    assert glsl.tools["glslang"].pin == "16.1"
    assert (cuda.extensions, cuda.outer_extensions, cuda.entry_mark) == ((".cu",), (".in",), "__global__")
    assert (len(cuda.command), cuda.output, cuda.inputs) == (8, "ptx", ("include/*",))
    assert cuda.platforms == ("linux-64", "win-64")
    assert cuda.tools == {
        "cuda-nvcc-impl": RuleTool(version=">=12"),
        "helper": RuleTool(version="1.2", registry="pypi", bin="pkg/bin", platforms=("win-64",)),
    }
