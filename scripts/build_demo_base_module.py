#!/usr/bin/env python3
"""Compiles the demo and writes the base modules that ship in the package. Run it after editing the demo's sources.

usage: scripts/build_demo_base_module.py [TOOLCHAIN]
"""

import re
import sys
import tempfile
from pathlib import Path

import msgspec

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import BuildError, Failure, RgpuError
from rgpu_core.base.files import compute_digest, write_atomic
from rgpu_core.base.job import Job
from rgpu_core.compile.model import BaseModule, SourceRoot
from rgpu_core.compile.rust.compiler import compile_requests
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.demo.prebuilt import PREBUILT_MODULE_PATHS, PrebuiltRecord, compute_demo_digest
from rgpu_core.demo.workspace import SHADER_CRATE, write_demo
from rgpu_core.settings.model import CompileOptions, LinkOptions, Variant
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import decode_string, encode_string
from rgpu_core.toolchain.provision import provision_compiler
from rgpu_core.workspace.model import Crate
from rgpu_core.workspace.scan import scan_workspace

_BACKTRACE_FILE_PATTERN = r"(?<=ed at ).+(?=:\d+:\d+)"


def remap_source_root(base_module: BaseModule, root: SourceRoot) -> SourceRoot:
    """Return a workspace-relative root for a demo crate, and a placeholder root for any other crate."""
    directory = Path(root.path)
    if root.kind == "user":
        return SourceRoot(directory.relative_to(base_module.source_base).as_posix(), root.crate, root.kind)
    return SourceRoot("/rust" if root.kind == "core" else f"/crates/{directory.name}", root.crate, root.kind)


def remap_source_path(base_module: BaseModule, file: str) -> str:
    if (root := base_module.find_source_root(file)) is None:
        return file
    relative_path = Path(base_module.resolve_source_path(file)).relative_to(root.path)
    suffix = relative_path.as_posix().removeprefix("lib/rustlib/src/rust/")
    return f"{remap_source_root(base_module, root).path}/{suffix}"


def create_portable_module(base_module: BaseModule) -> bytes:
    """Return the module without local paths and without the source text of other crates."""
    module = Module.from_file(base_module.path)
    strings, file_ids = {}, set()
    for instruction in module.instructions:
        match instruction:
            case (Op.String, string_id, *text):
                strings[string_id] = decode_string(tuple(text), 0)
            case (Op.Line, file_id, *_) | (Op.Source, _, _, file_id, *_):
                file_ids.add(file_id)
    roots = {file_id: base_module.find_source_root(strings[file_id]) for file_id in file_ids}
    instructions, is_demo_source = [], True
    for instruction in module.instructions:
        match instruction:
            case (Op.String, string_id, *_):
                pattern = r".+" if string_id in file_ids else _BACKTRACE_FILE_PATTERN
                string = re.sub(pattern, lambda match: remap_source_path(base_module, match[0]), strings[string_id])
                instructions.append((Op.String, string_id, *encode_string(string)))
            case (Op.Source, language, version, file_id, *text) if text:
                is_demo_source = (root := roots[file_id]) is not None and root.kind == "user"
                instructions.append(instruction if is_demo_source else (Op.Source, language, version, file_id))
            case (Op.SourceContinued, *_) if not is_demo_source:
                pass
            case _:
                instructions.append(instruction)
    return module.replace_instructions(instructions).to_bytes()


def write_module(crate: Crate, options: CompileOptions, path: Path, job: Job) -> None:
    variant = Variant(link=LinkOptions(), compile=options)
    request = CompileRequest(crate, variant, provision_compiler(crate, job), job.context)
    result = compile_requests([request], job)[request]
    if isinstance(base_module := result.output, Failure):
        raise BuildError.from_failures([base_module], result.diagnostics)
    assert isinstance(base_module, BaseModule)
    if problems := (*base_module.cfg_usages, *result.diagnostics):
        sys.exit(f"the base module must be independent of the variant and free of warnings: {problems[0]}")
    module = create_portable_module(base_module)
    record = PrebuiltRecord(
        sources_digest=compute_demo_digest(crate.workspace_root),
        digest=compute_digest(module),
        target=base_module.target,
        opt_level=base_module.opt_level,
        source_roots=tuple(sorted({remap_source_root(base_module, source) for source in base_module.source_roots})),
        injected_features=tuple(sorted(base_module.injected_features)),
    )
    write_atomic(path, module)
    write_atomic(path.with_suffix(".json"), msgspec.json.encode(record) + b"\n")
    print(f"wrote {path}: {len(module)} bytes")


def main(toolchain: str | None = None) -> None:
    job = Job(context=read_context(toolchain))
    with tempfile.TemporaryDirectory() as directory:
        crate = scan_workspace(write_demo(Path(directory).resolve()), job.context).get_crate(SHADER_CRATE)
        for options, path in PREBUILT_MODULE_PATHS.items():
            write_module(crate, options, path, job)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except RgpuError as error:
        sys.exit("\n".join([error.message, *map(str, error.diagnostics)]))
