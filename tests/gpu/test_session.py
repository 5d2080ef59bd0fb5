"""Run configurations on lavapipe, with shaders from glslang and expected values computed in Python."""

import threading
from collections import Counter

import pytest
import tomli
from PIL import Image

from rgpu_core.base.errors import CancelledError, InputError
from rgpu_core.base.job import Job
from rgpu_core.events import CommandStarted
from rgpu_core.gpu.configuration import override_input, parse_run_configuration
from rgpu_core.gpu.frame_fields import FrameParameters
from rgpu_core.gpu.fullscreen_triangle import create_fullscreen_vertex_module
from rgpu_core.gpu.run_model import RunModule
from rgpu_core.gpu.session import RunSession
from rgpu_core.inspect.model import InterfaceVariable
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.module import Module
from tests.support import assert_valid_module

COLOR_OUTPUT = "layout(location = 0) out vec4 color;"
SOURCES = {
    "gradient.frag": COLOR_OUTPUT
    + """
        layout(push_constant) uniform Constants { uint width; float height; float iTime; vec2 mouse; float mouse_down; }
            constants;
        void main() {
            vec2 position = gl_FragCoord.xy / vec2(constants.width, constants.height);
            bool is_cursor = ivec2(gl_FragCoord.xy) == ivec2(constants.mouse);
            color = vec4(position, is_cursor ? 1 : constants.iTime + constants.mouse_down, 0);
        }""",
    "clear.comp": """
        layout(binding = 0) buffer Bins { uint counts[]; } bins;
        void main() { bins.counts[gl_GlobalInvocationID.x] = 100; }""",
    "count.comp": """
        layout(local_size_x = 4) in;
        layout(constant_id = 3) const uint weight = 1;
        layout(set = 1, binding = 2) buffer Bins { uint counts[]; } bins;
        layout(binding = 0) readonly buffer Samples { float values[]; } samples;
        layout(binding = 1) uniform Range { vec2 limits; } range;
        void main() {
            if (gl_GlobalInvocationID.x >= samples.values.length()) return;
            float fraction = (samples.values[gl_GlobalInvocationID.x] - range.limits.x) / range.limits.y;
            atomicAdd(bins.counts[uint(fraction * bins.counts.length())], weight);
        }""",
    "mesh.vert": """
        layout(location = 0) in vec3 position;
        layout(location = 3) in vec3 tint;
        layout(location = 1) out vec3 vertex_color;
        void main() { gl_Position = vec4(position, 1); vertex_color = tint; }""",
    "marker.vert": """
        layout(location = 5) out float depth;
        layout(binding = 0) uniform Camera { mat4 view; } camera;
        void main() { gl_Position = camera.view * vec4(gl_VertexIndex == 1, gl_VertexIndex == 2, 0, 1); depth = 1; }""",
    "marker.frag": COLOR_OUTPUT + "layout(location = 5) in float depth; void main() { color = vec4(depth, 0, 0, 1); }",
    "mesh.frag": COLOR_OUTPUT
    + "layout(location = 1) in vec3 vertex_color; void main() { color = vec4(vertex_color, 0.25); }",
    "textured.frag": COLOR_OUTPUT
    + """
        layout(location = 0) in vec2 uv;
        layout(binding = 0) uniform texture2D albedo;
        layout(binding = 1) uniform sampler albedo_sampler;
        void main() { color = texture(sampler2D(albedo, albedo_sampler), uv); }""",
    "sky.frag": COLOR_OUTPUT
    + "layout(binding = 0) uniform samplerCube sky; void main() { color = texture(sky, vec3(0, 0, -1)); }",
    "paint.comp": """
        layout(local_size_x = 4, local_size_y = 4) in;
        layout(binding = 0, rgba16f) uniform writeonly image2D albedo;
        void main() { ivec2 p = ivec2(gl_GlobalInvocationID); imageStore(albedo, p, vec4(p / 8.0, 0, 1)); }""",
    # lavapipe caps the iteration count of every loop, so a hang also needs many workgroups.
    "spin.comp": "layout(binding = 0) buffer B { uint v[]; } b; void main() { while (atomicAdd(b.v[0], 0) == 0) {} }",
}
HISTOGRAM = """
    frames = 2
    inputs.samples = [0.5, 1.5, 1.7, 3.9, 1.0]
    inputs.range = { limits = [0, 4] }
    inputs.bins = { length = 4 }
    passes = [{ compute = "clear.comp", once = true }, { compute = "count.comp" }]
"""
HANG = 'inputs.b = [0]\npasses = [{ compute = "spin.comp", workgroups = [65535, 65535] }]'
RED, GREEN, BLUE, BLACK = (255, 0, 0, 255), (0, 255, 0, 255), (0, 0, 255, 255), (0, 0, 0, 255)


@pytest.fixture(scope="module")
def modules(glsl_compiler):
    binaries = {name: glsl_compiler(name.partition(".")[2], source) for name, source in SOURCES.items()}
    return [RunModule(data, reflect_module(Module.from_bytes(data, name)), name) for name, data in binaries.items()]


@pytest.fixture(scope="module")
def session(lavapipe):
    with RunSession(lavapipe) as session:
        yield session


@pytest.fixture
def configure(tmp_path):
    def parse_text(text):
        (tmp_path / "Cargo.toml").write_text(f"[package.metadata.rgpu.runs.example]\n{text}")
        return parse_run_configuration("example", tomli.loads(text), tmp_path / "Cargo.toml")

    return parse_text


@pytest.fixture
def run_frames(session, modules, configure, job):
    def run_text(text):
        session.load(modules, configure(text))
        result = session.run_all_frames(job)
        assert result.ok, result.message
        return result

    return run_text


def encode_srgb(value):
    return 255 * (12.92 * value if value <= 0.0031308 else 1.055 * value ** (1 / 2.4) - 0.055)


def get_pixel(image, x, y):
    return tuple(image.to_array()[y, x].tolist())


def get_counts(result):
    return result.buffers["bins"].decode()["counts"]


def test_fragment_shader_gets_frame_fields_and_is_encoded_as_opaque_srgb(run_frames):
    image = run_frames('size = [8, 4]\ntime = 0.25\ncursor = [6, 1]\npasses = [{ fragment = "gradient.frag" }]').image
    assert (image.width, image.height) == (8, 4)
    for x in range(8):
        for y in range(4):
            linear = ((x + 0.5) / 8, (y + 0.5) / 4, 1 if (x, y) == (6, 1) else 0.25)
            assert get_pixel(image, x, y) == pytest.approx((*map(encode_srgb, linear), 255), abs=1)


def test_configured_field_replaces_only_its_default(session, modules, configure, job):
    configuration = configure('size = [2, 2]\npasses = [{ fragment = "gradient.frag" }]')
    description = session.load(modules, configuration)
    assert description.is_animated
    assert description.uses_cursor
    assert "`constants`: mouse_down is set to 0" in description.assumptions
    assert not session.load(modules, override_input(configuration, "constants.itime=1")).is_animated
    image = session.render_frame(FrameParameters(time=0), job).image
    assert get_pixel(image, 0, 0) == pytest.approx((encode_srgb(0.25), encode_srgb(0.25), 255, 255), abs=1)


def test_buffers_persist_between_passes_and_frames(run_frames):
    occurrences = Counter(int(value) for value in (0.5, 1.5, 1.7, 3.9, 1.0))
    assert get_counts(run_frames(HISTOGRAM)) == [100 + 2 * occurrences[index] for index in range(4)]
    assert get_counts(run_frames(HISTOGRAM + "inputs.WEIGHT = 5")) == [100 + 10 * occurrences[i] for i in range(4)]


def test_changing_a_uniform_keeps_the_buffers_and_the_worker(session, modules, configure, job, events):
    session.load(modules, configuration := configure(HISTOGRAM))
    session.reset()
    assert get_counts(session.render_frame(FrameParameters(), job, read_buffers=True)) == [101, 103, 100, 101]
    events.clear()
    session.load(modules, override_input(configuration, "range.limits=[0, 400]"))
    assert get_counts(session.render_frame(FrameParameters(), job, read_buffers=True)) == [106, 103, 100, 101]
    session.reset()
    assert get_counts(session.render_frame(FrameParameters(), job, read_buffers=True)) == [105, 100, 100, 100]
    assert not any(isinstance(event, CommandStarted) for event in events)


@pytest.mark.parametrize(("options", "expected"), [("", RED), (", depth = false", GREEN)])
def test_depth_test_keeps_the_nearer_triangle(run_frames, options, expected):
    corners = [[-1, -1], [3, -1], [-1, 3]]
    positions = [[*corner, depth] for depth in (0.2, 0.8) for corner in corners]
    image = run_frames(f"""
        size = [2, 2]
        inputs.position = {positions}
        inputs.tint = {[[1, 0, 0]] * 3 + [[0, 1, 0]] * 3}
        passes = [{{ vertex = "mesh.vert", fragment = "mesh.frag"{options} }}]
    """).image
    assert image.pixels == bytes(expected) * 4


@pytest.mark.parametrize(("y_axis", "covered_row"), [("down", 1), ("up", 0)])
def test_indexed_instances_are_blended_on_the_clear_color(run_frames, y_axis, covered_row):
    image = run_frames(f"""
        size = [1, 2]
        y-axis = "{y_axis}"
        clear_color = [0, 0, 1]
        inputs.position = [[-1, 0, 0], [1, 0, 0], [-1, 1, 0], [1, 1, 0]]
        inputs.tint = [[1, 0, 0], [0, 1, 0]]
        [[passes]]
        vertex = "mesh.vert"
        fragment = "mesh.frag"
        indices = [0, 1, 2, 2, 1, 3]
        per-instance = ["tint"]
        blend = "alpha"
    """).image
    blended_color = (*map(encode_srgb, (0.25 * 0.75, 0.25, 0.75 * 0.75)), 255)
    assert get_pixel(image, 0, covered_row) == pytest.approx(blended_color, abs=2)
    assert get_pixel(image, 0, 1 - covered_row) == BLUE


@pytest.mark.parametrize("run_pass", ['fragment = "marker.frag"', 'vertex = "marker.vert"'])
def test_matching_stage_is_selected_and_its_matrix_is_the_identity(run_frames, run_pass):
    image = run_frames(f"size = [8, 8]\npasses = [{{ {run_pass} }}]").image
    assert [get_pixel(image, position, position) for position in (3, 4, 7)] == [BLACK, RED, BLACK]


def test_texture_file_is_drawn_unchanged_with_a_nearest_sampler(run_frames, tmp_path):
    pixels = bytes((*RED, *GREEN, 10, 128, 200, 255, *BLACK))
    Image.frombytes("RGBA", (2, 2), pixels).save(tmp_path / "tile.png")
    text = 'inputs.albedo = { file = "tile.png" }\npasses = [{ fragment = "textured.frag" }]\n'
    image = run_frames(text + 'size = [4, 4]\ninputs.albedo-sampler = { filter = "nearest" }').image
    assert image.to_array()[::2, ::2].tobytes() == image.to_array()[1::2, 1::2].tobytes() == pixels
    assert get_pixel(run_frames(text + "size = [4, 4]").image, 0, 0) != RED


def test_cube_map_gets_a_test_pattern(run_frames):
    red, green, *_ = get_pixel(run_frames('size = [1, 1]\npasses = [{ fragment = "sky.frag" }]').image, 0, 0)
    assert (red, green) == pytest.approx((127, 127), abs=2)


@pytest.mark.parametrize("later_passes", ["", '{ fragment = "textured.frag" }'])
def test_storage_image_is_shown_directly_or_sampled_by_a_later_pass(run_frames, later_passes):
    image = run_frames(f'size = [8, 6]\npasses = [{{ compute = "paint.comp" }}, {later_passes}]').image
    assert get_pixel(image, 7, 5) == pytest.approx((encode_srgb(7 / 8), encode_srgb(5 / 8), 0, 255), abs=1)


def test_pass_draws_into_the_texture_of_a_later_pass(run_frames):
    direct_image = run_frames('size = [4, 4]\npasses = [{ fragment = "gradient.frag" }]').image
    indirect_image = run_frames("""
        size = [4, 4]
        passes = [{ fragment = "gradient.frag", target = "lit" }, { fragment = "textured.frag", bind.albedo = "lit" }]
    """).image
    assert list(indirect_image.pixels) == pytest.approx(list(direct_image.pixels), abs=1)


def test_timeout_and_cancellation_end_a_hang_and_the_session_continues(
    session, modules, configure, run_frames, monkeypatch
):
    session.load(modules, configure(HANG))
    with monkeypatch.context() as patch:
        patch.setattr(session, "timeout_seconds", 0.2)
        assert session.run_all_frames(Job()).status == "timed-out"
    threading.Timer(0.5, (job := Job()).cancel).start()
    with pytest.raises(CancelledError):
        session.run_all_frames(job)
    assert get_counts(run_frames(HISTOGRAM)) == [102, 106, 100, 102]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("inputs.sample = [1]", "inputs.sample`: the entry points have no input `sample`; expected one of"),
        ("inputs.range = { limit = 1 }", "inputs.range.limit`: Range has no such field; expected one of limits"),
        ("inputs.range.limits = [1]", "inputs.range.limits`: expected a list of 2 for vec2<f32>, got a list of 1"),
        ('inputs.samples = [1, "x"]', 'inputs.samples[1]`: expected a value of type f32, got "x"'),
        ("inputs.bins = [1, -1]", "inputs.bins[1]`: expected a value of type u32, got -1"),
        ("inputs.bins = [1.5]", "inputs.bins[0]`: expected a value of type u32, got 1.5"),
        ("inputs.bins = []", "inputs.bins`: expected at least one element"),
        ("inputs.bins = { length = 0 }", "inputs.bins.length`: expected an integer >= 1"),
        ("inputs.bins = { length = 4000000000 }", "inputs.bins`: 16000000000 bytes exceed the limit of 512 MiB"),
        ('inputs.bins = { file = "five.bin" }', "five.bin: expected a multiple of 4 bytes for Bins, got 5"),
        ("inputs.range = { length = 2 }", "inputs.range.length`: Range has a fixed size"),
        ("inputs.weight = true", "inputs.weight`: expected a value of type u32, got true"),
        ('inputs.albedo = { file = "five.bin" }', "five.bin: not a readable image; expected PNG"),
        ('inputs.albedo = { file = "missing.png" }', "missing.png: No such file or directory"),
        ('inputs.albedo = "a.png"', "inputs.albedo`: expected a table, got a string"),
        ('inputs.albedo_sampler.filter = "cubic"', "inputs.albedo_sampler.filter`: invalid value 'cubic'"),
        ("inputs.position = [[0, 0, 0]]", "inputs.position`: expected at least 3 elements for the draw, got 1"),
        ("size = [1]", "size`: expected a list of length 2, got 1"),
        ("frame = 1", "frame`: unknown key"),
    ],
)
def test_invalid_value_names_the_file_the_key_and_the_expectation(session, modules, configure, tmp_path, text, message):
    (tmp_path / "five.bin").write_bytes(bytes(5))
    draws = '{ fragment = "textured.frag" }, { vertex = "mesh.vert", fragment = "mesh.frag" }'
    passes = f'[{{ compute = "count.comp" }}, {draws}]'
    with pytest.raises(InputError) as exc_info:
        session.load(modules, configure(f"passes = {passes}\n{text}"))
    assert exc_info.value.message.startswith(f"{tmp_path / 'Cargo.toml'}:3: `runs.example.")
    assert message in exc_info.value.message


@pytest.mark.parametrize(
    ("run_pass", "message"),
    [
        ('compute = "cuont.comp"', "passes[0].compute`: there is no compute entry point `cuont.comp`"),
        ('compute = "main"', "`main` matches several entry points"),
        ('compute = "count.comp", fragment = "sky.frag"', "expected either `compute`, or `vertex` and `fragment`"),
        ('compute = "count.comp", vertices = 3', "passes[0].vertices`: does not apply to a compute pass"),
        ('vertex = "mesh.vert", fragment = "textured.frag"', "do not match the inputs of `textured.frag`"),
        ('fragment = "textured.frag", target = "albedo"', "the pass also reads `albedo`"),
        ('compute = "count.comp", bind.bin = "x"', "the entry points have no parameter `bin`"),
    ],
)
def test_invalid_pass_is_rejected(session, modules, configure, run_pass, message):
    with pytest.raises(InputError) as exc_info:
        session.load(modules, configure(f"passes = [{{ {run_pass} }}]"))
    assert message in exc_info.value.message


def test_generated_vertex_shader_is_valid(tools):
    types = ("f32", "vec2<f32>", "vec4<f32>", "u32", "vec3<i32>")
    inputs = [InterfaceVariable(name="", type=name, location=index) for index, name in enumerate(types)]
    assert_valid_module(tools, create_fullscreen_vertex_module(inputs), "vulkan1.0")
