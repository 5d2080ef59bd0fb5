import struct
from array import array

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.base.errors import InputError
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import MAGIC, MAX_BYTES, Module
from rgpu_core.spirv.operands import decode_string, encode_string, find_string_end
from tests.spirv.helpers import create_module


def pack_words(*values):
    return struct.pack(f"<{len(values)}I", *values)


HEADER = pack_words(MAGIC, 0x10500, 0, 10, 0)


def test_corpus_round_trips_byte_for_byte(reflect_corpus):
    paths = sorted(reflect_corpus.rglob("*.spv"))
    assert len(paths) > 70
    for path in paths:
        module = Module.from_file(path)
        assert module.to_bytes() == path.read_bytes(), path
        assert module.byte_size == path.stat().st_size


def test_big_endian_module_round_trips_and_rewrites_as_little_endian(sample_bytes):
    swapped_words = array("I", sample_bytes)
    swapped_words.byteswap()
    module = Module.from_bytes(swapped_words.tobytes(), "big.spv")
    assert module.instructions == Module.from_bytes(sample_bytes, "little.spv").instructions
    assert module.to_bytes() == swapped_words.tobytes()
    assert module.replace_instructions(module.instructions).to_bytes() == sample_bytes


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"", "the file is empty"),
        (b"\x89PNG\r\n\x1a\n" * 4, "starts with the bytes 89 50 4e 47"),
        (HEADER[:12], "truncated at byte 12"),
        (HEADER + b"\1\2", "truncated at byte 22"),
        (pack_words(MAGIC, 0x20000, 0, 10, 0), "version word 0x00020000"),
        (pack_words(MAGIC, 0x10500, 0, 0xFFFFFFFF, 0), "id bound 4294967295"),
        (HEADER + pack_words(2 << 16 | Op.Capability, 1, 0), "OpNop at byte 28 has 0 words"),
        (HEADER + pack_words(2 << 16 | Op.TypeInt, 1), "OpTypeInt at byte 20 has 2 words and needs at least 4"),
        (HEADER + pack_words(4 << 16 | Op.TypeInt, 1), "truncated inside OpTypeInt at byte 20"),
    ],
)
def test_invalid_binary_error_names_file_and_cause(data, expected_message):
    with pytest.raises(InputError, match=f"^bad.spv: .*{expected_message}"):
        Module.from_bytes(data, "bad.spv")


def test_text_input_gets_hint():
    with pytest.raises(InputError) as exc_info:
        Module.from_bytes(b"; SPIR-V\n; Version: 1.5\n", "shader.spvasm")
    assert "this is text" in exc_info.value.hint


def test_oversized_file_is_rejected(tmp_path):
    with (tmp_path / "huge.spv").open("wb") as file:
        file.truncate(MAX_BYTES + 4)
    with pytest.raises(InputError, match="over the limit of 64 MiB"):
        Module.from_file(tmp_path / "huge.spv")


def test_instruction_count_is_limited(monkeypatch):
    monkeypatch.setattr("rgpu_core.spirv.module.MAX_INSTRUCTIONS", 3)
    assert len(Module.from_bytes(HEADER + pack_words(1 << 16) * 3, "full.spv").instructions) == 3
    with pytest.raises(InputError, match=r"^over\.spv: the module has more than 3 instructions"):
        Module.from_bytes(HEADER + pack_words(1 << 16) * 4, "over.spv")


def test_oversized_instruction_is_not_serialized():
    with pytest.raises(InputError, match="OpString would be 65536 words"):
        create_module((Op.String, *[1] * 65535)).to_bytes()


def test_operand_over_32_bits_is_not_serialized():
    with pytest.raises(InputError, match=r"^test\.spv: .* over 32 bits"):
        create_module((Op.Constant, 1, 2, 1 << 32)).to_bytes()


@given(st.lists(st.tuples(st.integers(60000, 65535), st.lists(st.integers(0, 2**32 - 1), max_size=5))))
def test_unknown_instructions_round_trip(instructions):
    data = HEADER + b"".join(
        pack_words(len(operands) + 1 << 16 | opcode, *operands) for opcode, operands in instructions
    )
    assert Module.from_bytes(data, "new.spv").to_bytes() == data


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_string_is_decoded_before_trailing_operands(text):
    instruction = (Op.EntryPoint, *encode_string(text), 7, 8)
    assert decode_string(instruction, 1) == text
    assert instruction[find_string_end(instruction, 1) :] == (7, 8)
