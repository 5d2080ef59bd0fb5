"""The scan must complete for any source file content."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.errors import InputError
from rgpu_core.workspace.languages import find_matching_files
from tests.workspace.helpers import SHADER_SOURCE, create_crate_files, get_roles, scan_directory, scan_files

VALID_SOURCE = """
#![no_std] use spirv_std::spirv as gpu; #[path = "a.rs"] mod a; include!("b.rs");
macro_rules! m { ($(#[$d:meta])* $v:vis $n:ident, $e:expr) => { mod $n { #[spirv(miss)] fn $n() {} } }; }
m!(pub b, 1); #[cfg_attr(unix, gpu(compute(threads(1, 2))))] fn f(#[spirv(descriptor_set = 0, binding = 1)] x: u8) {}
const T: &str = "spirv-unknown-spv1.3";
fn main() { let mut p = PathBuf::from(env!("CARGO_MANIFEST_DIR")); p.push(format!("{T}{}", ".")); p.pop();
for (a, _) in [(Int8, 1)] { let mut b = SpirvBuilder::new(p.join(".."), T).clone().capability(a); b.features = vec![a];
read_dir(".").map(|e| Command::new("cargo").args(["gpu", "build", "-p", e]).arg("--target=x")); b.build(); } }
"""
TOKENS = VALID_SOURCE.replace("(", " ( ").replace(")", " ) ").replace(",", " , ").split(" ")
EDITS = st.tuples(
    st.integers(0, len(TOKENS) - 1), st.integers(0, 3), st.sampled_from([*TOKENS, "", '"\\0"', "\0", "$"])
)


def test_mutated_source_does_not_fail_scan(tmp_path):
    scan_files(tmp_path, create_crate_files("gpu", lib="", build=""))

    @given(st.lists(EDITS, max_size=6))
    def check_scan(edits):
        tokens = list(TOKENS)
        for start, length, token in edits:
            tokens[start : start + length] = [token]
        for name in ("src/lib.rs", "build.rs"):
            (tmp_path / "gpu" / name).write_text(" ".join(tokens))
        assert scan_directory(tmp_path).crates[0].roles

    check_scan()


@pytest.mark.parametrize(
    "source",
    [
        "m! " + "{ #[cfg(a)] " * 127 + "#[spirv(miss)] fn f() {}" + "}" * 127,
        "m! " + "{" * 2000 + "spirv" + "}" * 2000,
        "#[cfg(" + "not(" * 2000 + ")" * 2001 + "] fn f() {}",
        "fn f() { SpirvBuilder::new(a, b)" + ".clone()" * 2000 + "; }",
        "fn f() { SpirvBuilder::new(" + "(" * 2000 + ")" * 2000 + "); }",
        "fn f() { [1].map(|| SpirvBuilder::new()); }",
    ],
    ids=range(6),
)
def test_deeply_nested_source_does_not_fail_scan(tmp_path, source):
    assert "shader" in scan_files(tmp_path, create_crate_files("gpu", lib=SHADER_SOURCE + source)).crates[0].roles


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("mod a {" * 200 + "}" * 200, "modules are nested more than 128 deep"),
        ('#[cfg_attr(a, path = "a.rs")]' * 1000 + "mod a;", "the module tree has more than 500000 items"),
        ("#![cfg(a)]" * 1000 + "#[inline] fn f() {}" * 500, "the module tree has more than 500000 items"),
    ],
    ids=range(3),
)
def test_source_over_limit_fails_only_its_crate(tmp_path, source, message):
    workspace = scan_files(
        tmp_path, create_crate_files("deep", lib=source + SHADER_SOURCE), create_crate_files("gpu", lib=SHADER_SOURCE)
    )
    assert get_roles(workspace) == {"deep": "", "gpu": "shader"}
    assert f"lib.rs: {message}" in workspace.get_crate("deep").error


def test_macro_calls_over_expansion_limit_are_listed(tmp_path):
    template = "macro_rules! m { ($n:ident) => { #[spirv(miss)] fn $n() { /*" + " " * 900_000 + "*/ } } }"
    [crate] = scan_files(tmp_path, create_crate_files("gpu", lib=template + "m!(a); m!(b); m!(c);")).crates
    assert [entry.name for entry in crate.entry_points] == ["a", "b", "m!"]


def test_symlink_cycle_terminates(tmp_path):
    scan_files(
        tmp_path, create_crate_files("gpu", lib="mod a; mod b;\n" + SHADER_SOURCE), {"gpu/src/mod.rs": "mod a; mod b;"}
    )
    for name in "ab":
        (tmp_path / "gpu" / "src" / name).symlink_to(".")
    assert get_roles(scan_directory(tmp_path)) == {"gpu": "shader"}
    with pytest.raises(InputError, match="more than 30 directories deep"):
        find_matching_files(tmp_path / "gpu", ["src"])
