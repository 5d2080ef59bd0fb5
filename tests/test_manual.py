"""Checks the manual's examples, links and command lines against the product."""

import re
import runpy

import click
import pytest

from rgpu_tui.cli.root import COMMAND_MODULES, run_root_command
from tests.support import REPOSITORY, extract_code_blocks, run_command

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_the_python_example_runs(demo, tools, monkeypatch, capsys):
    monkeypatch.chdir(demo)
    (demo / "example.py").write_text(extract_code_blocks("python-api.md", "python")[0])
    runpy.run_path("example.py")
    assert "spawn (64, 1, 1)" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_command_lines_exist(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for name, arguments in re.findall(
        r"(?:^|`)rgpu-tui ([a-z][a-z-]+)([^`#|\n]*)(?=[`#]|$)(?<![.,;:])", text, re.MULTILINE
    ):
        if name in COMMAND_MODULES or "--" in arguments:
            command = run_root_command.get_command(click.Context(run_root_command), name)
            commands = [command, *getattr(command, "commands", {}).values()]
            valid_flags = {
                flag for subcommand in commands for parameter in subcommand.params for flag in parameter.opts
            } | {"--help"}
            if name != "with-lavapipe":
                assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", arguments.partition(" -- ")[0])) <= valid_flags, (
                    f"{name}{arguments}"
                )


def test_every_command_and_page_is_listed():
    reference, readme = (path.read_text(encoding="utf-8") for path in (REPOSITORY / "docs/commands.md", PAGES[0]))
    assert [name for name in COMMAND_MODULES if f"`{name}" not in reference] == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_shell_completes_commands_and_values():
    def get_completions(line):
        env = {"_RGPU_TUI_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [row.partition(",")[2] for row in run_command(env=env).stdout.split()]

    assert get_completions("rgpu-tui bu") == ["build"]
    assert get_completions("rgpu-tui build --polyfill int6") == ["int64"]
