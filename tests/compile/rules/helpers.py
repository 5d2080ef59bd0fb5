"""A host crate with sources in other languages."""

import json
import sys
import textwrap

from rgpu_core.api import Workbench
from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.events import CommandStarted
from rgpu_core.settings.schema import Overrides
from tests.support import extract_code_blocks, skip_or_fail, write_files
from tests.workspace.helpers import PROGRAM, format_manifest

UPPERCASE_SCRIPT = """
    import sys
    from pathlib import Path

    source, output = map(Path, sys.argv[1:3])
    if "invalid" in source.read_text():
        sys.exit(f"{source}:1:3: error: invalid")
    output.write_text(source.read_text().upper())
"""
UPPERCASE_RULE = f"""
[package.metadata.rgpu.rule.uppercase]
extensions = [".lower"]
command = [{json.dumps(sys.executable)}, "-S", "uppercase.py", "{{source}}", "{{output}}"]
output = "upper"
"""


def write_host_crate(root, rules, files, extra_manifest=""):
    table = f'[package.metadata.rgpu]\nrules = {json.dumps(rules)}\nsources = ["gpu/*"]\n' + textwrap.dedent(
        extra_manifest
    )
    sources = {f"gpu/{name}": text for name, text in files.items()}
    return write_files(
        root,
        {
            "Cargo.toml": format_manifest("host", table),
            "src/main.rs": PROGRAM,
            "uppercase.py": UPPERCASE_SCRIPT,
            **sources,
        },
    )


def build_workspace(root, events=None, **overrides):
    """Build with the real tools, and install them if they are missing."""
    job = Job(None if events is None else events.append, consent=True)
    try:
        return Workbench(root).build(overrides=Overrides(**overrides), job=job)
    except NotReadyError as error:
        if not error.message.startswith(("cannot install", "the rule `slang` runs on", "the rule `cuda` runs on")):
            raise
        skip_or_fail(error.message)


def count_runs(source, events):
    return sum(
        isinstance(event, CommandStarted) and any(argument.endswith(source) for argument in event.argv)
        for event in events
    )


def find_manual_example(marker):
    return next(block for block in extract_code_blocks("other-languages.md", "toml") if marker in block)
