"""Tests the replacement of function bodies by item path, without a compiler."""

from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.compile.overlay.patching import parse_replacements, patch_source

SOURCE = """\
/// fn area(self) -> u32 { in a comment }
impl Square {
    #[doc = "}"]
    pub const fn area(self) -> u32 {
        let brace = '}'; // }
        self.0
    }
}
macro_rules! shapes {
    ($t:ty) => {
        impl<T: [const] Mul> Circle<$t> {
            fn area(self) -> u32 { 3 }
            fn corners(self) -> [u32; 0] { [] }
        }
    };
}
"""


def apply_definitions(definitions, source=SOURCE):
    return patch_source(source, list(parse_replacements(definitions)))


def test_scope_selects_one_function_and_other_lines_keep_their_numbers():
    patched_source, (item,) = apply_definitions("// in a.rs > impl Square\nfn area(self) -> u32 {\n    7\n}\n")
    changed_lines = [
        number
        for number, (old, new) in enumerate(zip(SOURCE.split("\n"), patched_source.split("\n"), strict=True), 1)
        if old != new
    ]
    assert changed_lines == [4, 5, 6, 7]
    assert "pub const fn area(self) -> u32 {7\n\n\n}" in patched_source
    assert (item.item_path, item.first_line, item.last_line) == ("a.rs > impl Square > fn area", 3, 7)


def test_original_body_and_attributes_are_inserted_in_a_macro():
    definitions = (
        "// in a.rs > macro_rules! shapes > <T: Mul>\n#[inline]\nfn corners(self) -> [u32; 0] {\n    (ORIGINAL)\n}\n"
    )
    patched_source, _ = apply_definitions(definitions)
    assert "#[inline]fn corners(self) -> [u32; 0] {( [] )}" in patched_source


def test_missing_ambiguous_or_changed_function_is_not_patched():
    for scope, signature in [(" > impl Line", "area(self)"), ("", "area(self)"), (" > impl Square", "area(&self)")]:
        assert apply_definitions(f"// in a.rs{scope}\nfn {signature} {{\n    7\n}}\n") == (SOURCE, [])


@given(st.lists(st.sampled_from(["{", "}", ";", "[", "]", "\n", "fn f() ", "impl A ", '"', "//", "/*", "'", "x"])))
def test_any_source_keeps_its_line_count(fragments):
    source = "".join(fragments)
    patched_source, _ = apply_definitions("// in a.rs\nfn f() {\n    1;\n    2\n}\n", source)
    assert patched_source.count("\n") == source.count("\n")
