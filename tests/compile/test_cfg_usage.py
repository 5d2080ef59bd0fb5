import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.compile.rust.cfg_usage import scan_files
from tests.compile.helpers import (
    SPIRV_STD,
    create_library_source,
    create_shader_source,
    format_path_dependencies,
    read_markers,
)


def find_used_settings(tmp_path, text, name="lib.rs", kind="library"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    scan = scan_files([str(tmp_path / name)], "crate", kind)
    return {usage.setting for usage in scan.cfg_usages}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('#[cfg(target_feature = "Int64")]', {"Int64"}),
        ('\ufeff#![cfg_attr(not(target_feature\r\n=\r\n"Int8"), no_std)]', {"Int8"}),
        ('cfg!(target_feature = r#"ext:SPV_KHR_ray_query"#)', {"ext:SPV_KHR_ray_query"}),
        (r'"#[cfg(target_feature = \"Int16\")]".parse()', {"Int16"}),
        ("macro_rules! on { ($name:literal) => { cfg!(target_feature = $name) } }", {"*"}),
        ('test_for!(target_feature, "Int64");', {"*"}),
        (r'cfg!(target_feature = "\x49nt64")', {"*"}),
        (r'String::from("cfg!(target_feature = \"")', {"*"}),
        ('#[cfg(target_env = "vulkan1.1")]', {"target"}),
        ('#[cfg(all(target_feature = "sse2", target_env = "msvc", target_env = ""))]', set()),
        ('#[target_feature(enable = "avx2")]\n#![feature(wasm_target_feature)]', set()),
        ('/// Unless `cfg(target_feature = "Int64")`.', set()),
        ('env::var("CARGO_CFG_TARGET_FEATURE")', set()),
    ],
)
def test_cfg_usage_in_source(tmp_path, text, expected):
    assert find_used_settings(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('env::var("CARGO_CFG_TARGET_FEATURE")', {"*"}),
        ('env::var("CARGO_CFG_TARGET_ENV")', {"target"}),
        ('env::var(format!("CARGO_CFG_{name}"))', {"*", "target"}),
        ('env::var("TARGET").unwrap().ends_with("vulkan1.1")', {"target"}),
        ('fs::write(path, env::var("TARGET").unwrap())', {"target"}),
        ('env::var(format!("TAR{}", "GET"))', {"*", "target"}),
        ("names.map(env::var_os)", {"*", "target"}),
        ("for (name, value) in env::vars() {}", {"*", "target"}),
        ('Command::new("python3").arg("generate.py")', {"*", "target"}),
        ('use std::env::var; var("CARGO_CFG_TARGET_ARCH"); env::var_os(\n"OUT_DIR",\n); Command::new("git")', set()),
    ],
)
def test_cfg_usage_in_a_build_script(tmp_path, text, expected):
    assert find_used_settings(tmp_path, text, kind="build script") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("""[target.'cfg(target_feature = "Int64")'.dependencies]""", {"Int64"}),
        (r"""[target."cfg(target_env = \"spv1.3\")".dependencies]""", {"target"}),
        ('[target."spirv-unknown-vulkan1.1".dependencies]', {"target"}),
        ("""check-cfg = ['cfg(target_feature, values("Int64"))']\ntarget = "spirv-unknown-vulkan1.1" """, set()),
    ],
)
def test_cfg_usage_in_a_manifest(tmp_path, text, expected):
    assert find_used_settings(tmp_path, text, "Cargo.toml") == expected


@given(prefix=st.binary(), suffix=st.binary())
def test_predicate_is_detected_between_arbitrary_bytes(tmp_path, prefix, suffix):
    assert "Int64" in find_used_settings(tmp_path, prefix + b'\ncfg!(target_feature = "Int64")' + suffix)


@pytest.mark.compiler
def test_dependency_is_compiled_with_each_variants_capabilities(sample_project):
    sample_project.write_file(
        "common/src/lib.rs", create_library_source('if cfg!(target_feature = "Int64") { 1064 } else { 1032 }')
    )
    settings = [
        {},
        {"capabilities": ("Int64",)},
        {"capabilities": ("Int64", "Int8"), "target": ("vulkan1.1",)},
        {"capabilities": ("Int64",), "polyfills": ("int64",)},
        {"capabilities": ("auto",)},
    ]
    base_modules = sample_project.compile_units(*(sample_project.create_request(**overrides) for overrides in settings))
    assert [read_markers(base_module) for base_module in base_modules] == [{1032}, {1064}, {1064}, {1032}, {1032}]
    assert len({base_module.path for base_module in base_modules}) == 2
    assert (
        f'crate `common` tests `target_feature = "Int64"` at {sample_project.get_path("common/src/lib.rs")}:3'
        in sample_project.log
    )
    assert sample_project.compiled_packages == {"common", "gpu"}
    assert all(sample_project.is_fresh(**overrides) for overrides in settings)

    sample_project.write_file("common/src/lib.rs", create_library_source(1001))
    sample_project.build(capabilities=("Int64",))
    assert sample_project.is_fresh()


@pytest.mark.compiler
def test_codegen_capability_is_disabled_for_code_that_tests_it(sample_project):
    sample_project.write_file(
        "gpu/src/lib.rs", create_shader_source('if cfg!(target_feature = "VariablePointers") { 1001 } else { 1002 }')
    )
    assert read_markers(sample_project.build()) == {1002}
    assert read_markers(sample_project.build(capabilities=("VariablePointers",))) == {1001}


@pytest.mark.compiler
@pytest.mark.parametrize("crate", ["gpu", "common"])
def test_compile_error_behind_a_capability_cfg(sample_project, crate):
    path = sample_project.get_path(f"{crate}/src/lib.rs")
    path.write_text(path.read_text() + '#[cfg(not(target_feature = "Int8"))]\ncompile_error!("needs Int8");\n')
    assert read_markers(sample_project.build(capabilities=("Int8",))) == {1001}
    assert sample_project.expect_failure().diagnostics[0].message == "needs Int8"


@pytest.mark.compiler
def test_build_script_proc_macro_and_manifest_receive_the_real_setting(project):
    script = """fn main() {
        let has_int16 = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default().contains("Int16");
        println!("cargo:rustc-env=WIDTH={}", if has_int16 { "16" } else { "8" });
    }"""
    macro = r"""#[proc_macro]
    pub fn value(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        "if cfg!(target_feature = \"Int16\") { 2002 } else { 2001 }".parse().unwrap()
    }"""
    project.add_crate(
        "scripted", create_shader_source('const { 1000 + env!("WIDTH").len() as u32 }'), SPIRV_STD, build=script
    )
    project.add_crate("macros", macro, manifest="[lib]\nproc-macro = true\n")
    project.add_crate(
        "expanded", create_shader_source("const { macros::value!() }"), SPIRV_STD + format_path_dependencies("macros")
    )
    project.add_crate("wide", create_library_source(3002, "pub const UNUSED: u32 = 0;"))
    tables = f"""[target.'cfg(target_feature = "Int16")'.dependencies]\n{format_path_dependencies("wide")}"""
    project.add_crate("gated", create_shader_source("wide::VALUE"), SPIRV_STD, tables)
    names = ("scripted", "expanded", "gated")
    enabled_results = project.compile_units(*(project.create_request(name, capabilities=("Int16",)) for name in names))
    assert [read_markers(base_module) for base_module in enabled_results] == [{1002}, {2002}, {3002}]
    disabled_results = project.compile_units(*map(project.create_request, names))
    assert [read_markers(base_module) for base_module in disabled_results[:2]] == [{1001}, {2001}]
    assert disabled_results[2].diagnostics[0].code == "E0433"


@pytest.mark.compiler
def test_target_dependent_code_is_compiled_for_its_target(sample_project):
    custom_module = sample_project.build(target=("custom:spv1.3",))
    assert (custom_module.target, sample_project.build(target=("spv1.3",)).target) == ("spv1.3", "spv1.3")

    sample_project.write_file(
        "common/src/lib.rs", create_library_source('if cfg!(target_env = "spv1.3") { 1013 } else { 1012 }')
    )
    assert read_markers(sample_project.build()) == {1012}
    assert read_markers(sample_project.build(target=("spv1.3",))) == {1013}

    sample_project.write_file("common/src/lib.rs", create_library_source(1001))
    load = "unsafe { core::intrinsics::atomic_load::<u32, { core::intrinsics::AtomicOrdering::SeqCst }>(out) }"
    sample_project.write_file("gpu/src/lib.rs", "#![feature(core_intrinsics)]\n" + create_shader_source(load))
    assert "SeqCst" in sample_project.expect_failure().diagnostics[-1].message
    assert sample_project.build(target=("spv1.3",)).target == "spv1.3"
    assert sample_project.is_fresh(target=("spv1.3",))


@pytest.mark.compiler
def test_capability_declared_in_asm_is_not_injected(sample_project):
    source = create_shader_source('{ unsafe { core::arch::asm!("OpCapability Int16") }; 1001 }')
    sample_project.write_file("gpu/src/lib.rs", "#![feature(asm_experimental_arch)]\n" + source)
    assert sample_project.build().injected_features & {"Int8", "Int16"} == {"Int8"}


@pytest.mark.compiler
def test_code_that_tests_the_wgsl_target_produces_a_base_module(sample_project):
    sample_project.write_file(
        "common/src/lib.rs", create_library_source('if cfg!(target_env = "naga-wgsl") { 1002 } else { 1001 }')
    )
    base_module = sample_project.build(target=("naga-wgsl",))
    assert (read_markers(base_module), sample_project.diagnostics) == ({1002}, [])


@pytest.mark.compiler
def test_predicate_that_a_macro_assembles_and_a_generated_target_receive_the_real_setting(project):
    macro = """#[proc_macro]
    pub fn test(key: proc_macro::TokenStream) -> proc_macro::TokenStream {
        let value = if key.to_string() == "env" { "spv1.3" } else { "Int16" };
        format!("const {{ 1000 + cfg!(target_{key} = {value:?}) as u32 }}").parse().unwrap()
    }"""
    script = """fn main() {
        let text = format!("{:?}", std::env::var("TARGET").unwrap());
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/target.rs", text).unwrap();
    }"""
    project.add_crate("macros", macro, manifest="[lib]\nproc-macro = true\n")
    # The declaration would hide the predicates from the lint.
    lints = "[lints.rust.unexpected_cfgs]\nlevel = 'allow'\ncheck-cfg = ['cfg(target_feature, values(any()))']\n"
    for key in ("feature", "env"):
        dependencies = SPIRV_STD + format_path_dependencies("macros")
        project.add_crate(key, create_shader_source(f"macros::test!({key})"), dependencies, lints)
    last_byte = 'include!(concat!(env!("OUT_DIR"), "/target.rs")).as_bytes().last().unwrap()'
    digit = f"const {{ 1000 + (*{last_byte} - b'2') as u32 }}"
    project.add_crate("generated", create_shader_source(digit), SPIRV_STD, build=script)
    for name, overrides in {
        "feature": {"capabilities": ("Int16",)},
        "env": {"target": ("spv1.3",)},
        "generated": {"target": ("spv1.3",)},
    }.items():
        assert read_markers(project.build(name)) == {1000}
        assert read_markers(project.build(name, **overrides)) == {1001}
        assert project.diagnostics == []
