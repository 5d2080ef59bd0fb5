import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.errors import InputError
from rgpu_core.workspace.attributes import MetaItem, evaluate_cfg, evaluate_platform, parse_cfg
from tests.support import skip_or_fail

FEATURES = ("a", "b", "c")
TOKENS = ("all", "any", "not", "unix", "(", ")", ",", "=", " ", '"', "r#", "#", "\\", "'", "/*", "*/", "::", "1", "é")


def create_expression_strategy(leaves):
    def create_compound_strategy(operand):
        lists = st.tuples(st.sampled_from(("all", "any")), st.lists(operand, max_size=3))
        return lists.map(lambda pair: f"{pair[0]}({', '.join(pair[1])})") | operand.map("not({})".format)

    return st.recursive(st.sampled_from(leaves), create_compound_strategy, max_leaves=10)


FEATURE_EXPRESSIONS = create_expression_strategy([f'feature = "{name}"' for name in FEATURES])


def test_comments_escapes_and_raw_syntax_are_parsed():
    expected = MetaItem("any", arguments=(MetaItem("unix"), MetaItem("feature", "a\n")))
    assert parse_cfg(' any ( r#unix, /* comment */ feature="\\x61\\n", ) ') == expected
    assert parse_cfg('feature = r#"a"b"#') == MetaItem("feature", 'a"b')


@pytest.mark.parametrize(
    "text", ["", "a b", "a, b", "all(", "a)", "a = b", "a = 1", '"a"', 'a = "b', "not()", "not(a, b)", "x(a)", "a::b"]
)
def test_invalid_expression_is_rejected(text):
    with pytest.raises(InputError, match="invalid cfg expression"):
        parse_cfg(text)


def test_deep_nesting_is_rejected():
    with pytest.raises(InputError, match="nested more than 128"):
        parse_cfg("not(" * 100_000)


@pytest.mark.parametrize(
    ("platform", "gpu", "host"),
    [
        ('cfg(target_arch = "spirv")', True, False),
        ('cfg(not(any(target_arch = "spirv", target_arch = "nvptx64")))', False, True),
        ("cfg(windows)", False, None),
        ('cfg(all(target_arch = "spirv", target_feature = "Int8"))', None, False),
        ("spirv-unknown-vulkan1.2", None, False),
        ("wasm32-unknown-unknown", False, None),
    ],
)
def test_platform_evaluation(platform, gpu, host):
    assert (evaluate_platform(platform, "spirv"), evaluate_platform(platform, "host")) == (gpu, host)


def test_evaluation_matches_rustc(tmp_path):
    if not shutil.which("rustc"):
        skip_or_fail("needs rustc")
    assertions = set()

    @given(FEATURE_EXPRESSIONS)
    def collect_assertion(text):
        expected = evaluate_cfg(parse_cfg(text), "spirv", frozenset("ac"))
        assertions.add(f"const _: () = assert!(cfg!({text}) == {str(expected).lower()});")

    collect_assertion()
    (tmp_path / "lib.rs").write_text("\n".join(assertions))
    command = ["rustc", "--crate-type=lib", "--emit=metadata", '--cfg=feature="a"', '--cfg=feature="c"', "lib.rs"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@given(FEATURE_EXPRESSIONS, st.frozensets(st.sampled_from(FEATURES)))
def test_result_without_features_is_valid_for_every_feature_set(text, features):
    expression = parse_cfg(text)
    assert evaluate_cfg(expression, "spirv") in (None, evaluate_cfg(expression, "spirv", features))


@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=2), max_size=20).map("".join))
def test_arbitrary_text_is_parsed_or_rejected(text):
    try:
        expression = parse_cfg(text)
    except InputError as error:
        assert error.message.startswith("invalid cfg expression")
    else:
        assert evaluate_cfg(expression, "host") in (True, False, None)
