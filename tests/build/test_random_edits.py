"""After any edit of sources or settings, the output directory equals that of a clean build."""

import os
import random
import shutil

import pytest

from rgpu_core import Job, Workbench
from tests.support import TOOLCHAIN, requires_main_release

# Interchangeable snippets for each file. The first is the demo's original text.
EDITS = [
    ("common/src/lib.rs", ["FLOOR: f32 = -1.0", "FLOOR: f32 = -0.9", "FLOOR: f32 = -0.8"]),
    ("shaders/src/lib.rs", ["pub fn advance(", "pub fn step("]),
    ("shaders/src/draw.rs", ["(energy + 1.0)", "(energy + 2.0)"]),
    ("shaders/Cargo.toml", ["multimodule = true", "multimodule = false"]),
    ("shaders/Cargo.toml", ['target = "vulkan1.2"', 'target = "vulkan1.0"', 'target = ["vulkan1.1", "vulkan1.3"]']),
    ("shaders/Cargo.toml", ["polyfills = []", 'polyfills = ["int64"]']),
    ("shaders/Cargo.toml", ["variants.second]", "variants.renamed]"]),
]
SETTINGS = """
[package.metadata.rgpu.variants.first]
multimodule = true
polyfills = []

[package.metadata.rgpu.variants.second]
target = "vulkan1.2"
"""


def build_and_read_output(workspace):
    Workbench(workspace, toolchain=TOOLCHAIN).build(job=Job(consent=True)).raise_for_errors()
    output_directory = workspace / "target/rgpu/out"
    return {
        path.relative_to(output_directory): path.read_bytes() for path in output_directory.rglob("*") if path.is_file()
    }


@pytest.mark.compiler
@requires_main_release
def test_incremental_output_matches_a_clean_build_after_each_edit(demo, tmp_path):
    rng = random.Random(11)
    with (demo / "shaders/Cargo.toml").open("a") as manifest:
        manifest.write(SETTINGS)
    previous_output = build_and_read_output(demo)
    for step, (name, texts) in enumerate(rng.sample(EDITS, len(EDITS)) + rng.sample(EDITS, 2)):
        content = (demo / name).read_text()
        (current_text,) = (text for text in texts if text in content)
        (demo / name).write_text(
            content.replace(current_text, rng.choice([text for text in texts if text != current_text]))
        )
        if rng.random() < 0.5:
            os.utime(demo / name, (1_000_000, 1_000_000))

        output = build_and_read_output(demo)
        assert output != previous_output, (step, current_text)
        # A copy at another path has no cached base module, link result or output.
        assert output == build_and_read_output(
            shutil.copytree(demo, tmp_path / f"{step}", ignore=shutil.ignore_patterns("target"))
        )
        previous_output = output
