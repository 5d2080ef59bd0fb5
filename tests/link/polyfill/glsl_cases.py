"""GLSL kernels. Each reads binding 0 and writes binding 1. Both buffers start with seeded random bytes."""

import random

from rgpu_core.gpu.model import Dispatch

INVOCATION_COUNT = 256
_EXTENSIONS = (
    *("EXT_shader_explicit_arithmetic_types", "EXT_shader_8bit_storage", "EXT_shader_16bit_storage"),
    *("EXT_scalar_block_layout", "EXT_shader_atomic_int64", "EXT_nonuniform_qualifier", "KHR_memory_scope_semantics"),
    *(f"EXT_shader_subgroup_extended_types_int{width}" for width in (8, 16, 64)),
    *(f"KHR_shader_subgroup_{part}" for part in ("vote", "ballot", "arithmetic", "shuffle", "clustered", "quad")),
    *("EXT_buffer_reference", "EXT_buffer_reference_uvec2"),
)
PREAMBLE = "".join(f"#extension GL_{name} : enable\n" for name in _EXTENSIONS)


def format_kernel(input_block, output_block, body, global_source=""):
    """`input_block` and `output_block` are member lists, or complete declarations that start with `layout`."""
    declarations = [
        text if text.startswith("layout") else f"layout(binding = {binding}) {access} buffer B{binding} {{ {text} }};"
        for binding, access, text in ((0, "readonly", input_block), (1, "", output_block))
    ]
    main = f"void main() {{ uint id = gl_GlobalInvocationID.x;\n{body}\n}}"
    return "\n".join([PREAMBLE, "layout(local_size_x = 64) in;", global_source, *declarations, main])


def create_dispatch(name, module):
    rng = random.Random(name)
    return Dispatch(
        module=module,
        entry_point="main",
        buffers={
            (0, binding): rng.randbytes(1024 if binding == 0 and "uniform" in name else 65532) for binding in (0, 1)
        },
        push_constants=rng.randbytes(64) if "push" in name else b"",
        spec_constants={3: (0xFEDC_BA98).to_bytes(4, "little")} if "spec" in name else {},
        workgroups=(INVOCATION_COUNT // 64, 1, 1),
        block_layouts=("scalar-block-layout",) if "scalar" in name else (),
    )


_MIXED_STRUCT = "struct Mixed { uint8_t a; i16vec3 b; vec3 c; int8_t d[3]; mat2 m; u8vec3 e; i64vec2 f; uint16_t g; };"

# These also run in wgpu without optional features.
PORTABLE_KERNELS = {
    "array lengths": format_kernel(
        "uint8_t tag; uint8_t inputs[];",
        "u16vec3 head; uint16_t shorts[];",
        "shorts[id] = uint16_t(inputs.length() + shorts.length() * 3 + inputs[inputs.length() - 1 - id] + tag);",
    ),
    "vectors": format_kernel(
        "i64vec4 longs[256]; u8vec4 colors[256]; i16vec2 pairs[];",
        "u64vec3 results[256]; u8vec4 mixed[256]; i16vec3 triples[];",
        """
        i64vec4 v = longs[id];
        v[id & 3] = longs[id ^ 1][colors[id].y & 3];
        results[id] = u64vec3(mix(v.wzx * v.y, abs(v.xyz) / 77L, lessThan(v.xyz, v.yzw))) >> (id & 63);
        results[id][id % 3] += uint64_t(sign(v.x));
        mixed[id] = colors[id].wzyx + max(mixed[id], u8vec4(9));
        mixed[id][id & 3] ^= uint8_t(id);
        triples[id].zx = clamp(pairs[id], int16_t(-900), int16_t(20000)) * int16_t(3);
        """,
    ),
    "packing": format_kernel(
        "uvec4 words[];",
        "uvec4 results[];",
        """
        uint64_t combined = pack64(words[id].xy) + pack64(u16vec4(unpack16(words[id].z), unpack16(words[id].w)).wxzy);
        results[id] = uvec4(unpack32(combined), pack32(unpack8(words[id].x).yxwz), pack16(unpack8(words[id].y).zx));
        """,
    ),
    "struct copies": format_kernel(
        "Mixed inputs[];",
        "Mixed results[];",
        "Mixed m = inputs[id]; m.d[id % 3] = int8_t(m.f.y); m.m[1] = m.c.zx; results[id] = m; results[id].e.y += m.a;",
        _MIXED_STRUCT,
    ),
    "matrices mixed with bytes": format_kernel(
        "uint8_t first; layout(row_major) mat3x2 rows[64]; uint8_t second; mat2x3 columns[64];",
        "uint8_t flags[256]; layout(row_major) mat2x3 matrices[256]; vec2 pairs[256]; float scalars[256];",
        """
        flags[id] = first + second;
        matrices[id] = columns[id % 64];
        matrices[id][id & 1].y = rows[id % 64][1].x;
        pairs[id] = rows[id % 64][id % 3];
        scalars[id] = columns[7][id & 1][id % 3];
        """,
    ),
    "uniform with arrays": format_kernel(
        "layout(binding = 0) uniform U { uint8_t a; int16_t list[9]; u16vec4 v; i64vec3 w; uint64_t longs[3]; };",
        "int64_t results[];",
        "results[id] = (int64_t(a) + list[id % 9]) * v[id & 3] + w[id % 3] + int64_t(longs[id % 3]);",
    ),
    "uniform without arrays": format_kernel(
        "layout(binding = 0) uniform U { uint8_t a; int8_t b; u16vec4 v; };",
        "int results[];",
        "results[id] = int(a) * int(b) + int(v[id & 3]);",
    ),
    "atomics mixed with bytes": format_kernel(
        "int inputs[];",
        "uint8_t flags[257]; int total; uint maximum;",
        "flags[id + 1] = uint8_t(inputs[id]); atomicAdd(total, inputs[id]); atomicMax(maximum, uint(inputs[id]));",
    ),
    "shared and private memory": format_kernel(
        "u64vec2 inputs[];",
        "layout(binding = 1) writeonly buffer B1 { int8_t results[]; };",
        """
        uint local = gl_LocalInvocationIndex;
        longs[local] = inputs[id];
        bytes[local] = int8_t(inputs[id].x >> 50);
        barrier();
        add_to_counter(counter, table[id % 3]);
        results[id] = bytes[63 - local] + int8_t(longs[local ^ 5][id & 1] >> 33) + int8_t(counter >> 8);
        """,
        """
        shared u64vec2 longs[64]; shared int8_t bytes[64]; uint16_t counter = uint16_t(65000);
        const int64_t table[3] = {-5000L, 0x123456789aL, 999L};
        void add_to_counter(inout uint16_t value, int64_t amount) { value += uint16_t(amount); }
        """,
    ),
    "spec constants": format_kernel(
        "uint64_t inputs[];",
        "uint64_t results[];",
        "results[id] = inputs[id] % WIDE + uint64_t(SMALL) + PAIR[id & 1] + NARROWED;",
        """
        layout(constant_id = 3) const uint N = 5;
        const uint64_t WIDE = uint64_t(N) * 1000003UL >> 2;
        const int8_t SMALL = int8_t(N) / int8_t(3);
        const u64vec2 PAIR = u64vec2(WIDE, 7);
        const uint NARROWED = uint(WIDE >> 20) + N;
        """,
    ),
}


def _format_subgroup_kernel(type_name, operations):
    lines = [
        f"results[id * {len(operations)} + {index}] = {type_name}({text});" for index, text in enumerate(operations)
    ]
    return format_kernel(
        f"{type_name} inputs[];", f"{type_name} results[];", f"{type_name} x = inputs[id];" + "\n".join(lines)
    )


_SUBGROUP_OPERATIONS = (
    *(f"subgroup{scan}{name}(x)" for scan in ("", "Inclusive", "Exclusive") for name in ("Add", "And", "Or", "Xor")),
    *("subgroupMin(x)", "subgroupMax(x)", "subgroupClusteredAdd(x, 2)", "subgroupClusteredMin(x, 4)"),
    *(
        "subgroupBroadcastFirst(x)",
        "subgroupBroadcast(x, 1)",
        "subgroupShuffleXor(x, 3)",
        "subgroupQuadSwapDiagonal(x)",
    ),
    *("subgroupShuffle(x, id * 3 % 4)", "subgroupAllEqual(x)", "subgroupAllEqual(x - x)"),
)
_NARROW_ONLY_OPERATIONS = (
    "subgroupMul(x)",
    "subgroupInclusiveMin(x)",
    "subgroupExclusiveMax(x)",
    "subgroupExclusiveMin(x)",
)

VULKAN_KERNELS = {
    **{
        f"subgroups of {type_name}": _format_subgroup_kernel(type_name, _SUBGROUP_OPERATIONS)
        for type_name in ("uint64_t", "int64_t")
    },
    **{
        f"subgroups of {type_name}": _format_subgroup_kernel(type_name, _SUBGROUP_OPERATIONS + _NARROW_ONLY_OPERATIONS)
        for type_name in ("int8_t", "u16vec2")
    },
    "push constants": format_kernel(
        "layout(push_constant) uniform P { layout(offset = 9) int8_t a; u8vec3 b; uint64_t c; i16vec4 d; };",
        "int64_t results[];",
        "results[id] = int64_t(a) * b[id % 3] + int64_t(c) + d[id & 3];",
    ),
    "push constants with arrays": format_kernel(
        "layout(push_constant) uniform P { layout(offset = 6) uint8_t list[21]; u64vec2 longs; };",
        "uint64_t results[];",
        "results[id] = longs.y * list[gl_WorkGroupID.x * 5 + 1] + longs.x;",
    ),
    "scalar layout": format_kernel(
        "layout(binding = 0, scalar) readonly buffer B0 { Mixed inputs[256]; u8vec3 colors[]; };",
        "layout(binding = 1, scalar) buffer B1 { Mixed results[256]; u8vec3 swapped[]; };",
        "results[id] = inputs[id ^ 1]; swapped[id] = colors[id].zxy + uint8_t(colors.length());",
        _MIXED_STRUCT,
    ),
    "halves and doubles mixed with bytes": format_kernel(
        "Floats inputs[];",
        "Floats results[];",
        """
        results[id].halves = f16vec3(inputs[id].a, inputs[id].b, inputs[id].a >> 1);
        results[id].b = int16_t(results[id].halves.z);
        results[id].wide = double(inputs[id].integer);
        results[id].integer = doubleBitsToInt64(inputs[id].wide) + float16BitsToInt16(results[id].halves.x);
        """,
        "struct Floats { uint8_t a; f16vec3 halves; int16_t b; double wide; int64_t integer; };",
    ),
    "coherent accesses": format_kernel(
        "uint8_t inputs[];",
        "layout(binding = 1) devicecoherent buffer B1 { uint8_t results[256]; uint words[256]; };",
        "results[id] += inputs[id]; words[id] += inputs[id]; atomicCompSwap(words[id], 1, 2);",
        "#pragma use_vulkan_memory_model",
    ),
}
