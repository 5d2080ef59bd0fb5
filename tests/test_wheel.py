"""Only a built wheel reveals a data file that the packaging configuration or .gitignore excludes."""

import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.support import REPOSITORY


def test_wheel_contains_all_package_files_and_licenses(tmp_path):
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packaged_files = set(archive.namelist())
    expected = {
        path.relative_to(REPOSITORY).as_posix()
        for package in ("rgpu_core", "rgpu_tui")
        for path in (REPOSITORY / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    assert "rgpu_core/demo/base_module.spv" in expected
    assert expected - packaged_files == set()
    licenses = {name.rpartition("/")[2] for name in packaged_files if ".dist-info/licenses/" in name}
    assert licenses == {"LICENSE-APACHE", "LICENSE-MIT", "NOTICE"}
