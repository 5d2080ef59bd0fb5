"""The built-in rules and the manual's example rule, tested with the real compilers."""

import subprocess

import pytest

from rgpu_core.api import Workbench
from rgpu_core.base.errors import InputError
from rgpu_core.base.job import Job
from rgpu_core.build.verify import verify_files
from rgpu_core.gpu.verification import VerifyOptions
from rgpu_core.settings.schema import Overrides
from tests.compile.helpers import SPIRV_STD, Project
from tests.compile.rules.helpers import build_workspace, count_runs, find_manual_example, write_host_crate
from tests.support import TOOLCHAIN, assert_valid_module, write_files
from tests.workspace.helpers import format_manifest

MIX_SHADER = """
    #version 450
    #extension GL_GOOGLE_include_directive : require
    #extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
    #include "odd number.glsl"
    layout(local_size_x = 64) in;
    layout(set = 0, binding = 0) buffer Words { uint64_t words[]; } data;
    void main() {
        uint index = gl_GlobalInvocationID.x;
        if (index < uint(data.words.length())) {
            uint64_t word = data.words[index];
            data.words[index] = (word ^ (word >> 30)) * ODD;
        }
    }
"""
GLSL_FILES = {"mix.comp": MIX_SHADER, "odd number.glsl": "const uint64_t ODD = 0xBF58476D1CE4E5B9ul;\n"}
RUST_KERNEL = """
    #![no_std]
    use spirv_std::{glam::UVec3, spirv};
    #[spirv(compute(threads(64)))]
    pub fn mix(
        #[spirv(global_invocation_id)] id: UVec3,
        #[spirv(storage_buffer, descriptor_set = 0, binding = 0)] words: &mut [u64],
    ) {
        let index = id.x as usize;
        if index < words.len() {
            let word = words[index];
            words[index] = (word ^ (word >> 30)).wrapping_mul(0xBF58476D1CE4E5B9);
        }
    }
"""
SLANG_FILES = {
    "scale.slang": """
        import factors;
        RWStructuredBuffer<uint> data;
        [shader("compute")] [numthreads(8, 1, 1)]
        void grow(uint3 id: SV_DispatchThreadID) { data[id.x] *= factor(); }
        [shader("fragment")]
        float4 paint(): SV_Target { return float4(factor()); }
    """,
    "factors.slang": "public uint factor() { return 3; }\n",
}


def get_entry_points(result):
    return {module.path.name: [entry.name for entry in module.info.entry_points] for module in result.modules}


def test_glsl_builds_variants_without_source_text(tmp_path, tools):
    variants = '[package.metadata.rgpu.variants]\nold.target = "vulkan1.0"\nnew.target = "vulkan1.3"'
    root = write_host_crate(tmp_path / "my hôst", ["glsl"], GLSL_FILES, variants)
    capability_error = next(
        diagnostic for diagnostic in build_workspace(root).diagnostics if "Int64" in diagnostic.message
    )
    assert capability_error.location.file == str(root / "gpu" / "mix.comp")
    for variant in build_workspace(root, capabilities=("Int64",)).variants:
        [module] = variant.modules
        assert_valid_module(tools, module.data, variant.variant.link.target.name)
        assert (module.path.name, module.info.entry_points[0].bindings[0].name) == ("mix.comp.spv", "data")
        assert not any(text in module.data for text in (b"#version", b"mix.comp", b"Words"))


def test_included_file_is_an_input_and_its_error_has_a_location(tmp_path, events):
    root = write_host_crate(tmp_path, ["glsl"], GLSL_FILES, 'capabilities = "auto"')
    include_path = root / "gpu" / "odd number.glsl"
    first_build = build_workspace(root, events)
    assert build_workspace(root, events).modules == first_build.modules
    assert count_runs("mix.comp", events) == 1
    include_path.write_text("const uint64_t ODD = 5ul;\n")
    assert build_workspace(root).modules[0].data != first_build.modules[0].data
    include_path.write_text("\nconst uint64_t ODD = undefined_name;\n")
    [failed_variant] = build_workspace(root).variants
    assert str(failed_variant.diagnostics[0].location) == f"{include_path}:2"
    assert failed_variant.inputs.contains(include_path)


def test_stage_extension_selects_the_execution_model(tmp_path):
    ray_extension, mesh_extension = (
        "#extension GL_EXT_ray_tracing : require\n",
        "#extension GL_EXT_mesh_shader : require\n",
    )
    stages = {
        "comp": ("GLCompute", ""),
        "vert": ("Vertex", ""),
        "frag.glsl": ("Fragment", ""),
        "frag": ("Fragment", ""),
        "geom": ("Geometry", "layout(points) in; layout(points, max_vertices = 1) out;"),
        "tesc": ("TessellationControl", "layout(vertices = 3) out;"),
        "tese": ("TessellationEvaluation", "layout(triangles) in;"),
        "mesh": ("MeshEXT", mesh_extension + "layout(points, max_vertices = 1, max_primitives = 1) out;"),
        "task": ("TaskEXT", mesh_extension),
        "rgen": ("RayGenerationKHR", ray_extension),
        "rint": ("IntersectionKHR", ray_extension),
        "rahit": ("AnyHitKHR", ray_extension),
        "rchit": ("ClosestHitKHR", ray_extension),
        "rmiss": ("MissKHR", ray_extension),
        "rcall": ("CallableKHR", ray_extension),
    }
    files = {f"a.{name}": f"#version 460\n{preamble}\nvoid main() {{}}\n" for name, (_, preamble) in stages.items()}
    files["a.comp.hlsl"] = "[numthreads(1, 1, 1)] void main() {}"
    result = build_workspace(write_host_crate(tmp_path, ["glsl"], files), capabilities=("auto",), optimise=False)
    result.raise_for_errors()
    models = {module.source: module.info.entry_points[0].execution_model for module in result.modules}
    assert models == {f"a.{name}": model for name, (model, _) in stages.items()} | {"a.comp.hlsl": "GLCompute"}


def test_slang_builds_and_filters_entry_points(tmp_path, tools):
    root = write_host_crate(tmp_path, ["slang"], SLANG_FILES)
    result = build_workspace(root)
    assert get_entry_points(result) == {"scale.slang.spv": ["grow", "paint"]}
    assert_valid_module(tools, result.modules[0].data)
    assert result.variants[0].inputs.contains(root / "gpu" / "factors.slang")
    assert get_entry_points(build_workspace(root, multimodule=True, entry_points=("p*",))) == {
        "scale.slang-paint.spv": ["paint"]
    }
    with pytest.raises(InputError, match="no entry point and no source matches `glow`"):
        build_workspace(root, entry_points=("grow", "glow"))
    (root / "gpu" / "factors.slang").write_text("public uint factor() {\n    return undefined_name;\n}\n")
    assert str(build_workspace(root).diagnostics[0].location) == f"{root / 'gpu' / 'factors.slang'}:2"


@pytest.mark.compiler
def test_documented_cuda_rule_builds_ptx_that_a_host_embeds(tmp_path):
    program = (
        'include!("gpu.rs");\nfn main() { print!("{}", String::from_utf8_lossy(host::variants::default::ADD_CU_PTX)); }'
    )
    files = {
        "Cargo.toml": format_manifest("host", find_manual_example("nvcc")),
        "src/main.rs": program,
        "kernels/add.cu": '#include "step.h"\nextern "C" __global__ void add(int *a) { a[threadIdx.x] += STEP; }\n',
        "kernels/step.h": "#define STEP 4711\n",
    }
    [variant] = build_workspace(write_files(tmp_path, files), bindings=str(tmp_path / "src/gpu.rs")).variants
    assert variant.ok, "\n".join(map(str, variant.diagnostics))
    ptx = variant.assets[0].path.read_bytes()
    assert b".visible .entry add(" in ptx
    assert b"4711" in ptx
    assert variant.inputs.contains(tmp_path / "kernels/step.h")
    subprocess.run(["rustc", "src/main.rs", "-o", "host"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "host"], capture_output=True, check=True).stdout == ptx


@pytest.mark.compiler
@pytest.mark.usefixtures("lavapipe")
def test_rust_and_glsl_kernels_match_with_int64_polyfilled(tmp_path):
    project = Project(tmp_path / "kernels")
    project.add_crate("gpu", RUST_KERNEL, SPIRV_STD, '[package.metadata.rgpu]\nrules = ["glsl"]\nsources = ["gpu"]')
    write_files(project.get_path("gpu"), {f"gpu/{name}": text for name, text in GLSL_FILES.items()})
    project.update_lockfile()
    workbench, job = Workbench(project.root, toolchain=TOOLCHAIN), Job(consent=True)
    result = workbench.build(overrides=Overrides(polyfills=("int64",)), job=job)
    result.raise_for_errors()
    assert get_entry_points(result) == {"gpu.spv": ["mix"], "mix.comp.spv": ["main"]}
    assert not any("Int64" in module.info.capabilities for module in result.modules)
    verification = verify_files(
        [module.path for module in result.modules], options=VerifyOptions(gpu="lavapipe"), job=job
    )
    [comparison] = verification.comparisons
    assert (comparison.status, len(comparison.runs), comparison.changed_bytes > 0) == ("equal", 2, True)

    only_glsl = workbench.build(overrides=Overrides(polyfills=("int64",), entry_points=("mix.comp",)), job=job)
    assert get_entry_points(only_glsl) == {"mix.comp.spv": ["main"]}
