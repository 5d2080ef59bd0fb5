from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import BuildError, Failure


def test_merged_failures_share_an_equal_hint():
    location = Location("lib.rs", 3)
    error = BuildError.from_failures([Failure("a", "hint", location), Failure("b", "hint"), Failure("a", "hint")], ())
    assert error.failure == Failure("a\nb", "hint", location)


def test_merged_failures_keep_different_hints_with_their_messages():
    error = BuildError.from_failures([Failure("a", "first"), Failure("b"), Failure("c", "second")], ())
    assert (error.message, error.hint) == ("a\nhint: first\nb\nc\nhint: second", None)
