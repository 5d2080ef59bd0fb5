import pytest

from rgpu_core.workspace.model import SourceBinding
from tests.workspace.helpers import SHADER_SOURCE, create_crate_files, format_dependencies, get_roles, scan_files


def scan_entry_points(root, source, files=None, tables=""):
    extra_files = {f"kernels/{name}": text for name, text in (files or {}).items()}
    return (
        scan_files(root, create_crate_files("kernels", tables, lib=source), extra_files)
        .get_crate("kernels")
        .entry_points
    )


def list_entry_points(*args, **kwargs):
    return [f"{entry.stage} {entry.name}" for entry in scan_entry_points(*args, **kwargs)]


def test_attribute_sets_stage_workgroup_size_and_bindings(tmp_path):
    source = """
        #[spirv(compute(threads(0x10, 4)))]
        // A comment between the attribute and the item.
        pub fn blur(
            #[spirv(global_invocation_id)] id: UVec3,
            #[spirv(storage_buffer, descriptor_set = 1, binding = 2)] mut pixels: &mut [u32],
        ) {}
    """
    [entry] = scan_entry_points(tmp_path, source)
    assert (entry.name, entry.stage, entry.location.line, entry.certain) == ("blur", "compute", 3, True)
    assert entry.workgroup_size == (16, 4, 1)
    assert entry.bindings == (SourceBinding("pixels", 1, 2),)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("#[spirv_std::spirv(vertex)] pub fn a() {}", ["vertex a"]),
        ("#[::khal::macros::spirv (fragment)] pub fn a() {}", ["fragment a"]),
        ("use spirv_std::{glam, spirv as gpu};\n#[gpu(vertex)] pub fn a() {}", ["vertex a"]),
        ('mod m { #[spirv(vertex(entry_point_name = "main"))] pub fn a() {} }', ["vertex main"]),
        ("mod m { mod n { #[spirv(miss)] pub fn a() {} } }", ["miss m::n::a"]),
        (
            '#[cfg_attr(target_arch = "spirv", spirv(fragment))]\n'
            '#[cfg_attr(not(target_arch = "spirv"), spirv(vertex))] pub fn a() {}',
            ["fragment a"],
        ),
        (
            '#[cfg(feature = "x")] #[spirv(miss)] fn a() {}\n#[cfg(not(feature = "x"))] #[spirv(miss)] fn a() {}',
            ["miss a"],
        ),
        ("cfg_if! { if #[cfg(a)] { #[spirv(vertex)] pub fn a() {} } }", ["vertex a"]),
        ("#[wrapped(geometry)] pub fn a(#[spirv(position)] p: Vec4) {}", ["geometry a"]),
        ("// #[spirv(vertex)]\n/* #[spirv(vertex)] */ /// #[spirv(vertex)]\npub fn a() {}", []),
        ('const A: &str = "#[spirv(vertex)] fn a() {}";', []),
        ("#[spirv(vertex_index)] pub fn a(#[spirv(vertex_index)] i: u32) {}", []),
        ("#[cfg(test)] mod tests { #[spirv(vertex)] pub fn a() {} }", []),
        ('#[cfg(not(target_arch = "spirv"))] #[spirv(vertex)] pub fn a() {}', []),
        ("#[spirv(vertex)] pub fn a() {}\nfn incomplete(", ["vertex a"]),
    ],
)
def test_entry_point_syntax_is_detected(tmp_path, source, expected):
    assert list_entry_points(tmp_path, source) == expected


@pytest.mark.parametrize("attribute", ['#[cfg(feature = "x")]', "#[cfg(set_by_a_script)]", "#[renames_it]"])
def test_cfg_or_attribute_macro_makes_entry_point_uncertain(tmp_path, attribute):
    [entry] = scan_entry_points(tmp_path, f"{attribute} #[spirv(vertex)] pub fn a() {{}}")
    assert not entry.certain


def test_macro_rules_calls_are_expanded(tmp_path):
    source = """
        macro_rules! kernel {
            ($(#[$doc:meta])* $name:ident, $body:expr) => { #[spirv(compute(threads(1)))] pub fn $name() { $body } };
        }
        macro_rules! many { ($($name:ident),*) => { $(#[spirv(fragment)] pub fn $name() {})* }; }
        macro_rules! unused { () => { #[spirv(vertex)] pub fn never() {} }; }
        mod math;
    """
    calls = "kernel!(add, 1 + 2);\nkernel! { #[inline] multiply, 3 }\nmany!(a, b);"
    entry_points = scan_entry_points(tmp_path, source, {"src/math.rs": calls})
    assert [entry.name for entry in entry_points] == ["math::add", "math::multiply", "math::many!"]
    assert not any(entry.certain for entry in entry_points)


def test_caller_of_template_macro_is_shader(tmp_path):
    template = "#[macro_export] macro_rules! pass { ($name:ident) => { #[spirv(fragment)] pub fn $name() {} } }"
    generator = "#[proc_macro_attribute] pub fn effect(_: T, f: T) -> T { quote! { #[spirv(vertex)] #f } }"
    workspace = scan_files(
        tmp_path,
        create_crate_files("templates", lib=template),
        create_crate_files("generator", "[lib]\nproc-macro = true", lib=generator),
        create_crate_files("declared", format_dependencies("templates"), lib="templates::pass!(bloom);"),
        create_crate_files(
            "generated", format_dependencies("generator"), lib="#![no_std]\n#[generator::effect] pub fn wave() {}"
        ),
        create_crate_files("needs-std", format_dependencies("generator"), lib="#[generator::effect] pub fn wave() {}"),
    )
    assert [name for name, role in get_roles(workspace).items() if "shader" in role] == ["declared", "generated"]
    assert [entry.name for crate in workspace.crates for entry in crate.entry_points] == ["bloom", "wave"]


def test_module_resolution_matches_rustc(tmp_path):
    source = """
        mod flat;
        mod r#mod;
        mod inline { mod inner; #[path = "x.rs"] mod renamed; }
        #[path = "../elsewhere/far.rs"] mod far;
        #[cfg_attr(target_arch = "spirv", path = "gpu.rs")] mod side;
        include!("included.rs");
        mod missing;
    """
    files = dict.fromkeys(
        (
            "flat/child",
            "mod/mod",
            "inline/inner",
            "inline/x",
            "../elsewhere/near",
            "gpu",
            "side",
            "included",
            "unreferenced",
        ),
        "#[spirv(miss)] pub fn f() {}",
    ) | {"flat": "mod child;", "../elsewhere/far": "mod near;"}
    entry_points = scan_entry_points(tmp_path, source, {f"src/{name}.rs": text for name, text in files.items()})
    assert {entry.name: entry.location.file for entry in entry_points} == {
        name: str(tmp_path / "kernels" / file)
        for name, file in {
            "flat::child::f": "src/flat/child.rs",
            "r#mod::f": "src/mod/mod.rs",
            "inline::inner::f": "src/inline/inner.rs",
            "inline::renamed::f": "src/inline/x.rs",
            "far::near::f": "elsewhere/near.rs",
            "side::f": "src/gpu.rs",
            "f": "src/included.rs",
        }.items()
    }


def test_shared_source_tree_and_nested_crate(tmp_path):
    lib_table = '[lib]\npath = "../tree/lib.rs"'
    workspace = scan_files(
        tmp_path,
        create_crate_files("flat", lib_table),
        create_crate_files("solid", lib_table),
        {"tree/lib.rs": SHADER_SOURCE, "unreferenced.rs": SHADER_SOURCE},
        create_crate_files("outer", lib=""),
        create_crate_files("outer/src/inner", lib=SHADER_SOURCE),
    )
    assert get_roles(workspace) == {"flat": "shader", "solid": "shader", "outer": "cpu", "inner": "shader"}


def test_self_referential_module_terminates(tmp_path):
    assert (
        list_entry_points(tmp_path, '#[path = "lib.rs"] mod a;\n#[path = "lib.rs"] mod b;\n' + SHADER_SOURCE)[0]
        == "compute main_cs"
    )


def test_byte_order_mark_and_crlf_are_ignored(tmp_path):
    [entry] = scan_entry_points(tmp_path, "\ufeff" + SHADER_SOURCE.replace("\n", "\r\n"))
    assert (entry.name, entry.location.line) == ("main_cs", 4)
