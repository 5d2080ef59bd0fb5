"""The command lines in the manual and in `--help`."""

import re
import shlex
import shutil

import click
import pytest

from rgpu_tui.cli.root import COMMAND_MODULES, run_root_command
from tests.compile.rules.helpers import find_manual_example
from tests.statistics.helpers import mesa  # noqa: F401
from tests.support import REPOSITORY, TOOLCHAIN, append_text, extract_code_blocks, requires_main_release, write_files

# `tests/demo/test_new.py` runs the commands of first-shader.md in order.
PAGES = sorted(path for path in (REPOSITORY / "docs").glob("*.md") if path.name != "first-shader.md")
KERNEL = """
layout(binding = 0) buffer Data { uint values[]; };
void main() { values[gl_WorkGroupID.y * 16 + gl_WorkGroupID.x] += 1; }
"""


def extract_command_lines(text):
    return re.findall(r"(?m)^ *(?:\$ )?rgpu-tui ((?:\S| \S)*)", text)


def extract_examples(page):
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"(?ms)^```(?:sh|console)\n.*?^```|^    [^\n]*", text)
    return [line for block in blocks for line in extract_command_lines(block)]


MANUAL_EXAMPLES = list(dict.fromkeys(line for page in PAGES for line in extract_examples(page)))


def test_manual_has_examples_of_the_main_commands():
    """pytest skips a test whose parameter list is empty, so a broken extraction would otherwise go unnoticed."""
    assert {line.split()[0] for line in MANUAL_EXAMPLES} >= {"build", "diff", "inspect", "link", "verify"}


@pytest.mark.compiler
@requires_main_release
@pytest.mark.parametrize("line", MANUAL_EXAMPLES)
def test_manual_example_succeeds(cli, demo, tools, glsl_compiler, lavapipe, line, request):
    if line.startswith("stats"):
        request.getfixturevalue("mesa")
    env = dict(lavapipe.env) | {"RGPU_TOOLCHAIN": TOOLCHAIN}
    (module,) = cli("build", "--no-optimise", "--json", cwd=demo).document["modules"]
    shutil.copy(module["path"], demo / "shaders.spv")
    for name in {"blur.spv", "from-glsl.spv", "rust.spv", "glsl.spv"}.intersection(line.split()):
        (demo / name).write_bytes(glsl_compiler("comp", KERNEL))
    (demo / "input.bin").write_bytes(bytes(1024))
    if "mobile" in line:
        append_text(demo / "shaders/Cargo.toml", extract_code_blocks("variants.md", "toml")[0])
    if "-p host" in line:
        append_text(demo / "host/Cargo.toml", find_manual_example('rules = ["glsl"]'))
        write_files(demo, {"host/shaders/blur.comp": f"#version 460\n{KERNEL}"})
    result = cli("--yes", *shlex.split(line.replace("path/to/repository", "."), comments=True), cwd=demo, env=env)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", COMMAND_MODULES)
def test_help_examples_parse(name):
    command = run_root_command.get_command(click.Context(run_root_command), name)
    lines = extract_command_lines(command.help)
    assert lines
    for line in lines:
        arguments = shlex.split(line)
        command.make_parser(click.Context(command)).parse_args(arguments[arguments.index(name) + 1 :])
