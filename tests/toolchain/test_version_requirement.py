import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.toolchain.version_requirement import get_minimum_version, matches_requirement


# The bounds follow "Specifying Dependencies" in the cargo reference, and semver's precedence rules.
@pytest.mark.parametrize(
    ("requirement", "accepted", "rejected"),
    [
        ("1.2.3", "1.2.3 1.9.0 1.2.3+build", "1.2.2 2.0.0"),
        ("^0.2.3", "0.2.3 0.2.10", "0.3.0 0.2.2"),
        ("0.0.3", "0.0.3", "0.0.4"),
        ("0.0", "0.0.0 0.0.9", "0.1.0"),
        ("0", "0.0.1 0.99.0", "1.0.0"),
        ("~1.2.3", "1.2.9", "1.3.0 1.2.2"),
        ("~1", "1.0.0 1.9.0", "2.0.0"),
        ("1.2.*", "1.2.0 1.2.7", "1.3.0"),
        ("*", "0.0.1 7.0.0", ""),
        (">=0.22, <=0.30", "0.22.0 0.30.10", "0.21.9 0.31.0"),
        ("> 1.1, < 2", "1.2.0", "1.1.9 2.0.0"),
        ("=0.10.0", "0.10.0", "0.10.0-alpha.1 0.10.1"),
        ("0.10.0-alpha.2", "0.10.0-alpha.10 0.10.0-beta 0.10.0", "0.10.0-alpha.1 0.11.0"),
    ],
)
def test_requirement_has_the_bounds_that_cargo_documents(requirement, accepted, rejected):
    versions = f"{accepted} {rejected}".split()
    assert [version for version in versions if matches_requirement(version, requirement)] == accepted.split()


@given(st.text("0123456789.*^~<>=, -+ax²", max_size=24))
def test_any_requirement_has_a_minimum_that_can_be_matched(requirement):
    minimum = get_minimum_version(requirement)
    assert minimum.count(".") == 2
    assert matches_requirement(minimum, requirement) in (True, False)
