from rgpu_core.base.errors import NotReadyError
from scripts import generate_grammar
from tests.support import skip_or_fail


def test_generated_tables_are_up_to_date():
    try:
        headers_directory = generate_grammar.fetch_headers()
    except NotReadyError as error:
        skip_or_fail(f"needs spirv-headers: {error.message}")
    for name, text in generate_grammar.generate_files(headers_directory).items():
        is_stale = (generate_grammar.OUTPUT_DIRECTORY / name).read_text(encoding="utf-8") != text
        assert not is_stale, f"{name} is stale: run scripts/generate_grammar.py"
