from rgpu_core.link.analysis.rust_functions import map_lines_to_functions

SOURCE = """\
const A: u32 = 1; // fn commented_out()
pub(crate) const unsafe fn outer(
    a: u32,
) -> u32 {
    fn inner() -> u32 {
        1
    }
    inner()
}
const B: u32 = 2;
macro_rules! define_function {
    ($name:ident) => {
        pub fn $name() {
            work()
        }
    };
}
#[inline] fn r#short() {}\r
fn last() {
}"""


def test_lines_map_to_innermost_function():
    names = [function and (function.name or "$") for function in map_lines_to_functions(SOURCE)[1:]]
    assert names == [
        *(None, "outer", "outer", "outer", "inner", "inner", "inner", "outer", "outer", None),
        *(None, None, "$", "$", "$", None, None, "short", "last", "last"),
    ]
