from pathlib import Path

import pytest

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import InputError
from rgpu_core.base.inputs import InputSet
from rgpu_core.compile.rust.rustc import RustcResult
from rgpu_core.compile.rust.shader_linker import discard_naga_errors, format_dump_option

NAGA_ERROR = Diagnostic(level="error", message="Naga failed to parse spv: \nunsupported capability Kernel")
WARNING = Diagnostic(level="warning", message="unused variable")
ERROR = Diagnostic(level="error", message="cannot offset a pointer")


@pytest.mark.parametrize(
    ("diagnostics", "expected_diagnostics", "expected_returncode"),
    [((WARNING, NAGA_ERROR), (WARNING,), 0), ((ERROR, NAGA_ERROR), (ERROR,), 1), ((), (), 1)],
)
def test_only_naga_errors_are_discarded(diagnostics, expected_diagnostics, expected_returncode):
    result = discard_naga_errors(RustcResult(1, diagnostics, "", InputSet()))
    assert result == RustcResult(expected_returncode, expected_diagnostics, "", InputSet())


def test_dump_option_contains_no_space(tmp_path):
    workspace = tmp_path / "work space"
    assert format_dump_option(workspace / "target/linked", workspace) == f"--dump-post-link={Path('target/linked')}"
    with pytest.raises(InputError, match="a path with a space"):
        format_dump_option(tmp_path / "other directory/linked", workspace)
