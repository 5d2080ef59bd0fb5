"""Compares linked variants with cargo-gpu's output for the same options.

cargo-gpu rebuilds `core` for every configuration, so these tests run only if RGPU_TESTS_PEER is `quick` or `full`.
"""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.spirv.grammar import expand_implied_capabilities
from tests.link.helpers import compile_gallery, create_link_options, create_linker, read_declarations
from tests.spirv.helpers import run_spirv_dis
from tests.support import REPOSITORY, RUST_GPU_VERSION

PEER_MODE = os.environ.get("RGPU_TESTS_PEER")
pytestmark = [pytest.mark.compiler, pytest.mark.skipif(not PEER_MODE, reason="set RGPU_TESTS_PEER to quick or full")]

CAPABILITIES = ("Int8", "Int64", "RuntimeDescriptorArray")
INDEXING_EXTENSION = "SPV_EXT_descriptor_indexing"
STORAGE_CLASS_EXTENSION = "SPV_KHR_storage_buffer_storage_class"
CONFIGURATIONS = {
    "vulkan1.1-multimodule-bindless": create_link_options(
        "vulkan1.1", (*CAPABILITIES, "ShaderNonUniform"), extensions=[INDEXING_EXTENSION], multimodule=True
    ),
    "vulkan1.2": create_link_options("vulkan1.2", CAPABILITIES),
    "vulkan1.4-preserve-bindings": create_link_options(
        "vulkan1.4", (*CAPABILITIES, "ShaderNonUniform", "Float64"), preserve_bindings=True
    ),
    "vulkan1.0-preserve-bindings": create_link_options(
        "vulkan1.0", CAPABILITIES, extensions=[INDEXING_EXTENSION, STORAGE_CLASS_EXTENSION], preserve_bindings=True
    ),
    "spv1.3-name-variables": create_link_options(
        "spv1.3", CAPABILITIES, extensions=[INDEXING_EXTENSION], metadata="name-variables"
    ),
}
# Vulkan requires these, and cargo-gpu omits them.
EXPECTED_ADDITIONS = {
    *("StorageBuffer8BitAccess", "SPV_KHR_8bit_storage"),
    *("SampledImageArrayDynamicIndexing", "SampledImageArrayNonUniformIndexing"),
}


@pytest.fixture(scope="module")
def compiled_gallery(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parity")
    return directory, *compile_gallery(directory)


def build_with_cargo_gpu(directory, compiler, tools, options, cache):
    """Return cargo-gpu's modules. They are stored in pytest's `cache`, keyed by the crate, compiler and tools."""
    flags = [f"--target=spirv-unknown-{options.target}", f"--spirv-metadata={options.metadata}"]
    flags += [f"--capabilities={name}" for name in sorted(options.capabilities)]
    flags += [f"--extensions={name}" for name in sorted(options.extensions)]
    flags += ["--multimodule"] * options.multimodule + ["--preserve-bindings"] * options.preserve_bindings
    source_paths = (directory / name for name in ("Cargo.toml", "Cargo.lock", "src/lib.rs"))
    cache_key = compute_digest(compiler.key, tools.version, *flags, *map(Path.read_bytes, source_paths))
    output_directory = cache.mkdir("cargo-gpu") / cache_key
    if not (output_directory / "manifest.json").exists():
        search_path = f"{tools.opt.parent}{os.pathsep}{os.environ['PATH']}"
        variables = {"BACKEND": str(compiler.backend), "PEER_VERSION": RUST_GPU_VERSION, "PATH": search_path}
        command = [REPOSITORY / "scripts/toolchain/cargo-gpu", "build", *flags, "--output-dir", output_directory]
        result = subprocess.run(command, cwd=directory, env=os.environ | variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    return [path.read_bytes() for path in output_directory.glob("*.spv")]


def normalize_entry_points(tools, data):
    """Map entry point names to (model, interface, code), with global ids expanded to definitions and decorations."""
    # With `name-variables`, rust-gpu removes every OpLine but keeps every OpNoLine.
    lines = [line for line in run_spirv_dis(tools, data).splitlines() if line != "OpNoLine"]
    definitions, decorations, bodies, body = {}, {}, {}, None
    for line in lines:
        result, _, instruction = line.partition(" = ") if line.startswith("%") else ("", "", line)
        if instruction.startswith("OpFunction "):
            body = bodies[result] = []
        if body is not None:
            body.append((result, instruction))
        elif result:
            definitions[result] = instruction
        elif match := re.fullmatch(r"(?:Op(?:Member)?Decorate|OpName|OpExecutionMode) (%\d+) (.*)", line):
            target, decoration = match.groups()
            decorations.setdefault(target, []).append(decoration)

    def expand_ids(text, local_names):
        def expand_id(match):
            key = match[0]
            name = f"({expand_ids(definitions[key], local_names)})" if key in definitions else local_names[key]
            return name + "".join(f"[{decoration}]" for decoration in sorted(decorations.get(key, ())))

        return re.sub(r"%\d+", expand_id, text)

    entry_points = {}
    for model, function, name, interface in re.findall(r'OpEntryPoint (\w+) (%\d+) "(.*)"(.*)', "\n".join(lines)):
        functions = [function]
        for caller in functions:
            caller_text = " ".join(instruction for _, instruction in bodies[caller])
            functions += dict.fromkeys(re.findall(r"OpFunctionCall \S+ (\S+)", caller_text))
        code = [instruction for callee in dict.fromkeys(functions) for instruction in bodies[callee]]
        local_names = {result: f"%{position}" for position, (result, _) in enumerate(code)}
        variables = Counter(expand_ids(variable, local_names) for variable in interface.split())
        expanded_code = [expand_ids(f"{result} {instruction}", local_names) for result, instruction in code]
        entry_points[name] = model, variables, expanded_code
    return entry_points


def read_version_and_memory_model(tools, data):
    return data[4:8], re.findall("OpMemoryModel.*", run_spirv_dis(tools, data))


@pytest.mark.parametrize("configuration", list(CONFIGURATIONS)[: None if PEER_MODE == "full" else 1])
def test_instructions_match_cargo_gpu(compiled_gallery, tools, cache, configuration):
    directory, base_module, compiler = compiled_gallery
    options = replace(CONFIGURATIONS[configuration], repair=False)
    actual_modules = [module.data for module in create_linker(base_module).link(options, tools, Job())]
    expected_modules = {
        frozenset(normalize_entry_points(tools, data)): data
        for data in build_with_cargo_gpu(directory, compiler, tools, options, cache)
    }
    assert len(actual_modules) == len(expected_modules)
    for actual_data in actual_modules:
        actual = normalize_entry_points(tools, actual_data)
        expected_data = expected_modules[frozenset(actual)]
        expected = normalize_entry_points(tools, expected_data)
        if "textured" in expected:
            # It indexes no descriptor array, so the NonUniform that spirv-std adds to image accesses has no effect.
            model, variables, code = expected["textured"]
            expected["textured"] = model, variables, [line.replace("[NonUniform]", "") for line in code]
        assert actual == expected
        assert read_version_and_memory_model(tools, actual_data) == read_version_and_memory_model(tools, expected_data)
        expected_declarations = expand_implied_capabilities(read_declarations(tools, expected_data))
        additions = read_declarations(tools, actual_data) - expected_declarations
        assert additions <= EXPECTED_ADDITIONS
        addition_size = 8 * len(additions) + 32 * sum(name.startswith("SPV_") for name in additions)
        assert len(actual_data) <= 1.02 * len(expected_data) + addition_size
