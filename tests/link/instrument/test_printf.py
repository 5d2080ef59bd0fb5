"""The expected texts are those of C's `printf` and of Rust's `Display`."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.link.instrument.printf import ArgumentType, format_message

U32, I32, F32 = (ArgumentType(kind) for kind in ("unsigned", "signed", "float"))


@pytest.mark.parametrize(
    ("template", "types", "data", "expected"),
    [
        ("%u%% %d %i", [U32, I32, I32], struct.pack("<Iii", 2**32 - 1, -1, 5), "4294967295% -1 5"),
        ("%x %08X %o", [I32, U32, U32], struct.pack("<iII", -1, 0xAB, 8), "ffffffff 000000AB 10"),
        ("%f %1.2e %g %a", [F32] * 4, struct.pack("<4f", 1.5, 1250, 0.5, 3), "1.500000 1.25e+03 0.5 0x1.8p+1"),
        ("(%v3u)", [ArgumentType("unsigned", False, 3)], struct.pack("<3I", 1, 2, 3), "(1, 2, 3)"),
        ("%ul %u", [ArgumentType("unsigned", True), U32], struct.pack("<QI", 2**40, 7), "1099511627776 7"),
        ("%u %u %q", [U32], struct.pack("<I", 1), "1 %u %q"),
    ],
)
def test_print_formats_like_printf(template, types, data, expected):
    assert format_message(template, types, data, is_rust=False) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.1, "0.1"), (2, "2"), (-0.0, "-0"), (1e10, "10000000000"), (1e-7, "0.0000001"), (float("nan"), "NaN")],
)
def test_panic_formats_floats_like_rust(value, expected):
    assert format_message("%f", [F32], struct.pack("<f", value), is_rust=True) == expected


@given(
    st.text("%%%vlufdxag0123.-# "),
    st.lists(st.builds(ArgumentType, st.sampled_from(["unsigned", "signed", "float"]), st.booleans()), max_size=4),
    st.binary(min_size=32, max_size=32),
    st.booleans(),
)
def test_any_template_formats_any_arguments(template, types, data, is_rust):
    assert format_message(f"<{template}>", types, data, is_rust=is_rust).endswith(">")
