import pytest

from tests.workspace.helpers import (
    PROGRAM,
    SHADER_SOURCE,
    create_crate_files,
    format_build_script,
    get_roles,
    scan_files,
)


def extract_builder_settings(root, script, *, is_binary=False):
    """Return the settings that `script` assigns, for each crate that it references."""
    source = {"main": script} if is_binary else {"main": PROGRAM, "build": script}
    workspace = scan_files(
        root,
        create_crate_files("app", **source),
        create_crate_files("gpu/sky", lib=SHADER_SOURCE),
        create_crate_files("gpu/sea", lib=SHADER_SOURCE),
        create_crate_files("gpu/math", lib=""),
        manifest='[workspace]\nmembers = ["app"]\nexclude = ["gpu"]',
    )
    assert get_roles(workspace)["app"] == "builder cpu"
    referenced_crates = (crate for crate in workspace.crates if crate.in_default_build)
    return {
        crate.name: {setting.key: setting.value for setting in crate.builder_settings} for crate in referenced_crates
    }


def test_chained_method_calls(tmp_path):
    script = """
        fn main() -> Result<()> {
            spirv_builder::SpirvBuilder::new("../gpu/sky", "spirv-unknown-spv1.3")
                .capability(spirv_builder::Capability::Int8)
                // .capability(Capability::Int16)
                .capability(Int64)
                .extension("SPV_KHR_ray_query")
                .multimodule(true)
                .release(!cfg!(debug_assertions))
                .spirv_metadata(SpirvMetadata::Full)
                .shader_crate_features(["fast".to_string()])
                .shader_panic_strategy(DebugPrintfThenExit { print_inputs: false, print_backtrace: true })
                .build()?;
            Ok(())
        }
    """
    assert extract_builder_settings(tmp_path, script)["sky"] == {
        "target": "spirv-unknown-spv1.3",
        "capabilities": ("Int8", "Int64"),
        "extensions": ("SPV_KHR_ray_query",),
        "multimodule": True,
        "release": None,
        "spirv-metadata": "Full",
        "features": ("fast",),
        "shader-panic-strategy": "debug-printf+backtrace",
    }


def test_field_assignments_constants_and_arrays(tmp_path):
    script = """
        const TARGET: &str = "spirv-unknown-vulkan1.3";
        static CAPABILITIES: &[Capability] = &[Capability::Int8, Capability::Int16];
        fn main() {
            let directory = [env!("CARGO_MANIFEST_DIR"), "..", "gpu", "sky"].iter().copied().collect::<PathBuf>();
            let backend = Install::from_shader_crate(directory.clone()).run().unwrap();
            let mut builder = backend.to_spirv_builder(directory, TARGET);
            builder.capabilities = vec![Capability::Int64];
            builder.validator.scalar_block_layout = true;
            builder.extensions.push("SPV_KHR_ray_query".into());
            for &capability in CAPABILITIES {
                builder = builder.capability(capability);
            }
            builder.build().unwrap();
        }
    """
    assert extract_builder_settings(tmp_path, script)["sky"] == {
        "target": "spirv-unknown-vulkan1.3",
        "capabilities": ("Int64", "Int8", "Int16"),
        "scalar-block-layout": True,
        "extensions": ("SPV_KHR_ray_query",),
    }


def test_function_is_evaluated_per_call(tmp_path):
    script = """
        fn compile(name: &str, target: &str, capabilities: &[Capability]) {
            let root = Path::new(&env::var("CARGO_MANIFEST_DIR").unwrap()).parent().unwrap().to_owned();
            let mut builder = SpirvBuilder::new(root.join(format!("gpu/{name}")), format!("spirv-unknown-{}", target));
            for capability in capabilities.iter() { builder = builder.capability(*capability); }
            builder.build();
        }
        fn main() {
            compile("sky", "vulkan1.1", &[Capability::Int8]);
            for (name, target) in [("sea", "spv1.5")] { compile(name, target, &[]); }
        }
    """
    assert extract_builder_settings(tmp_path, script) == {
        "sky": {"target": "spirv-unknown-vulkan1.1", "capabilities": ("Int8",)},
        "sea": {"target": "spirv-unknown-spv1.5"},
    }


def test_run_time_values_are_unresolved(tmp_path):
    script = """
        fn main() {
            let mut target = "spirv-unknown-vulkan1.1";
            if std::env::var("NEW").is_ok() { target = "spirv-unknown-vulkan1.4"; }
            let mut builder = SpirvBuilder::new("../gpu/sky", target).capability(config::CAPABILITY);
            if cfg!(feature = "wide") { builder = builder.multimodule(true).capability(Capability::Int64); }
            builder.build();
        }
    """
    assert extract_builder_settings(tmp_path, script) == {
        "sky": {"capabilities": None, "target": None, "multimodule": None}
    }


def test_read_dir_references_only_crates_with_entry_points(tmp_path):
    script = """
        fn main() {
            for entry in std::fs::read_dir("../gpu").unwrap() {
                SpirvBuilder::new(entry.unwrap().path(), "spirv-unknown-spv1.4").build();
            }
        }
    """
    assert sorted(extract_builder_settings(tmp_path, script)) == ["sea", "sky"]


@pytest.mark.parametrize(
    "call",
    [
        'SpirvBuilder::new("gpu/sky", "spirv-unknown-spv1.4").build()',
        'SpirvBuilder::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../gpu/sky"), "spirv-unknown-spv1.4")',
        'CustomBuilder::new("gpu/sky", "spirv-unknown-spv1.4")?.build()',
        'Command::new("cargo").args(["gpu", "build", "--shader-crate", "gpu/sky"])'
        '.arg("--target=spirv-unknown-spv1.4")',
    ],
)
def test_binary_target_is_detected_as_builder(tmp_path, call):
    assert extract_builder_settings(tmp_path, f"fn main() {{ {call}; }}", is_binary=True) == {
        "sky": {"target": "spirv-unknown-spv1.4"}
    }


@pytest.mark.parametrize(
    "script",
    [
        '// SpirvBuilder::new("../sky", "spirv-unknown-spv1.4")\nfn main() {}',
        'fn main() { Command::new("cargo").args(["build", "--features", "gpu"]); }',
    ],
)
def test_comment_or_unrelated_command_is_not_builder(tmp_path, script):
    assert get_roles(scan_files(tmp_path, create_crate_files("app", main=PROGRAM, build=script))) == {"app": "cpu"}


def test_builder_path_may_be_alias_of_crate_directory(tmp_path):
    """The symlink simulates the case-insensitive file system of macOS."""
    (tmp_path / "SKY").symlink_to("gpu/sky")
    assert extract_builder_settings(tmp_path, format_build_script("../SKY")) == {
        "sky": {"target": "spirv-unknown-vulkan1.1"}
    }


def test_recursion_and_exponential_growth_terminate(tmp_path):
    growth = 'let a = format!("{a}{a}"); let b = [b, b];' * 60
    script = f"""
        const A: &str = B; const B: &str = A;
        fn recurse() {{ recurse(); main(); }}
        fn main() {{ let a = "x"; let b = 1; {growth} recurse(); SpirvBuilder::new("../gpu/sky", A).features(b); }}
    """
    assert list(extract_builder_settings(tmp_path, script)) == ["sky"]


def test_rgpu_tui_command_references_package(tmp_path):
    script = 'fn main() { Command::new("rgpu-tui").args(["build", "--build-script", "-p", "sky"]).status(); }'
    workspace = scan_files(
        tmp_path, create_crate_files("app", main=PROGRAM, build=script), create_crate_files("sky", lib="")
    )
    assert get_roles(workspace) == {"app": "builder cpu", "sky": "shader"}
