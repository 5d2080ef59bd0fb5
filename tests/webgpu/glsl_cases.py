"""GLSL shaders, for what rust-gpu cannot express. The prefixes of the names are as in `rust_cases`."""
# ruff: noqa: E501

HEADERS = {
    "comp": """layout(local_size_x = 64) in; layout(binding = 0) buffer Data { uint words[]; };
        layout(binding = 9) uniform Options { uint count; }; shared uint tile[64];
        #define lane gl_LocalInvocationIndex""",
    "vert": "layout(location = 0) in vec4 point;",
    "frag": """#extension GL_EXT_samplerless_texture_functions : require
        layout(location = 0) in vec4 uv; layout(location = 0) out vec4 color;
        layout(binding = 0) uniform sampler plain; layout(binding = 1) uniform samplerShadow comparing;""",
}


def declare_uniform(members):
    return f"layout(binding = 2, std140) uniform Block {{ {members} }};"


def declare_texture(kind):
    return f"layout(binding = 2) uniform {kind} image;"


TEXTURE, SAMPLED, SHADOW = declare_texture("texture2D"), "sampler2D(image, plain)", "sampler2DShadow(image, comparing)"

# The stage, the declarations and the body of `main`.
CASES = {
    "uniform_mat2": ("vert", declare_uniform("mat2 matrix;"), "gl_Position = (matrix * point.xy).xyxy;"),
    "uniform_mat3": ("vert", declare_uniform("mat3 matrix; float w;"), "gl_Position = vec4(matrix * point.xyz, w);"),
    "row_major_matrix": ("vert", declare_uniform("layout(row_major) mat3x4 matrix;"), "gl_Position = matrix * point.xyz;"),
    "matrix_in_nested_struct": ("vert", "struct Bone { mat2 matrix; };" + declare_uniform("Bone bones[3];"), "gl_Position = (bones[gl_VertexIndex].matrix * point.xy).xyxy;"),
    "std140_array": ("vert", declare_uniform("float weights[4];"), "gl_Position = point * weights[gl_VertexIndex];"),
    "explicit_offset": ("vert", declare_uniform("layout(offset = 32) float w;"), "gl_Position = point * w;"),
    "rejected_outer_product": ("vert", declare_uniform("mat4 matrix;"), "gl_Position = outerProduct(point, point) * matrix * point;"),
    "matrix_inverse": ("vert", declare_uniform("mat4 matrix;"), "gl_Position = inverse(matrix) * point * determinant(matrix);"),
    "rejected_glsl_point_size": ("vert", "", "gl_Position = point; gl_PointSize = 2.0;"),
    "rejected_clip_distance": ("vert", "", "gl_Position = point; gl_ClipDistance[0] = point.x;"),
    "rejected_array_output": ("vert", "layout(location = 0) out float values[2];", "gl_Position = point; values[1] = 1.0;"),
    "mistranslated_block_output": ("vert", "layout(location = 0) out Block { vec4 tint; };", "gl_Position = point; tint = point;"),
    "rejected_component": ("vert", "layout(location = 0, component = 1) out float y; layout(location = 0) out float x;", "gl_Position = point; x = y = 1.0;"),
    "interpolation": ("frag", "layout(location = 1) noperspective centroid in vec4 a; ", "color = a;"),
    "rejected_sample_interpolation": ("frag", "layout(location = 1) sample in vec4 a;", "color = a;"),
    "rejected_line_texture_bias": ("frag", declare_texture("texture1D"), "color = texture(sampler1D(image, plain), uv.x, 1.0);"),
    "loop_in_case": ("comp", "", "switch (words[0]) { case 0: while (words[lane] > 3) words[lane] /= 2; break; case 1: case 2: default: words[1] = 2; }"),
    "sample_index": ("frag", "", "color = vec4(gl_SampleID);"),
    "rejected_sample_mask": ("frag", "", "color = vec4(gl_SampleMaskIn[0]);"),
    "rejected_interpolate_at": ("frag", "", "color = interpolateAtCentroid(uv);"),
    "rejected_dual_source": ("frag", "layout(location = 0, index = 1) out vec4 factor;", "color = uv; factor = uv;"),
    "rejected_early_tests": ("frag", "layout(early_fragment_tests) in;", "color = uv;"),
    "rejected_conservative_depth": ("frag", "layout(depth_greater) out float gl_FragDepth;", "color = uv; gl_FragDepth = uv.x;"),
    "classification": ("frag", "", "color = vec4(isnan(uv)) + float(isinf(uv.x));"),
    "geometry_functions": ("frag", "", "color = reflect(uv, uv.wzyx) + smoothstep(0.0, 1.0, uv) + faceforward(uv, uv, uv) + mod(uv, 2.0);"),
    "reversed_smoothstep": ("frag", "", "color = smoothstep(vec4(1), vec4(0), uv) + smoothstep(vec4(1), vec4(1), uv);"),
    "reversed_clamp": ("frag", "", "color = clamp(uv, vec4(1), vec4(0));"),
    "boolean_vectors": ("frag", "", "color = mix(uv, uv.wzyx, not(lessThan(uv, uv.wzyx))) * float(any(equal(uv, uv.yxwz)));"),
    "dynamic_component": ("frag", "", "color = uv; color[int(uv.x)] = uv[int(uv.y)];"),
    "rejected_modf": ("frag", "", "vec4 whole; color = modf(uv, whole) + whole;"),
    "texture_offset": ("frag", TEXTURE, f"color = textureOffset({SAMPLED}, uv.xy, ivec2(-8, 7));"),
    "texture_projection": ("frag", TEXTURE, f"color = textureProj({SAMPLED}, uv.xyz);"),
    "texture_after_return": ("frag", TEXTURE + "layout(binding = 3) uniform Block { vec4 offsets[4]; };", f"color = uv; if (uv.x < 0.5) return; color = texture({SAMPLED}, offsets[int(uv.y)].xy);"),
    "texture_levels": ("frag", TEXTURE, "color = vec4(textureQueryLevels(image));"),
    "mistranslated_fetch_offset": ("frag", TEXTURE, "color = texelFetchOffset(image, ivec2(uv), 0, ivec2(1));"),
    "rejected_query_lod": ("frag", TEXTURE, f"color = textureQueryLod({SAMPLED}, uv.xy).xyxy;"),
    "rejected_texture_in_divergent_loop": ("frag", TEXTURE, f"for (float x = 0; x < uv.x; x++) color += texture({SAMPLED}, uv.xy * x);"),
    "line_texture": ("frag", declare_texture("texture1D"), "color = texture(sampler1D(image, plain), uv.x);"),
    "line_texture_lod": ("frag", declare_texture("texture1D"), "color = textureLod(sampler1D(image, plain), uv.x, 1.0);"),
    "rejected_line_texture_array": ("frag", declare_texture("texture1DArray"), "color = texture(sampler1DArray(image, plain), uv.xy);"),
    "cube_array": ("frag", declare_texture("textureCubeArray"), "color = texture(samplerCubeArray(image, plain), uv);"),
    "rejected_array_size": ("frag", declare_texture("texture2DArray"), "color = vec4(textureSize(image, 0), 1);"),
    "multisampled": ("frag", declare_texture("texture2DMS"), "color = texelFetch(image, ivec2(uv), 1) * textureSamples(image);"),
    "integer_fetch": ("frag", declare_texture("utexture2D"), "color = vec4(texelFetch(image, ivec2(uv), 0));"),
    "rejected_integer_sample": ("frag", declare_texture("utexture2D"), "color = vec4(texture(usampler2D(image, plain), uv.xy));"),
    "integer_gather": ("frag", declare_texture("utexture2D"), "color = vec4(textureGather(usampler2D(image, plain), uv.xy));"),
    "shadow_gather": ("frag", TEXTURE, f"color = textureGather({SHADOW}, uv.xy, uv.z);"),
    "shadow_level_zero": ("frag", TEXTURE, f"color = vec4(textureLod({SHADOW}, uv.xyz, 0.0));"),
    "mistranslated_shadow_level": ("frag", TEXTURE, f"color = vec4(textureLod({SHADOW}, uv.xyz, uv.w));"),
    "rejected_shadow_bias": ("frag", TEXTURE, f"color = vec4(texture({SHADOW}, uv.xyz, 1.0));"),
    "mistranslated_shadow_gradient": ("frag", TEXTURE, f"color = vec4(textureGrad({SHADOW}, uv.xyz, uv.xy, uv.zw));"),
    "rejected_mixed_comparison": ("frag", TEXTURE, f"color = texture({SAMPLED}, uv.xy) * texture({SHADOW}, uv.xyz);"),
    "rejected_subpass_input": ("frag", "layout(binding = 2, input_attachment_index = 0) uniform subpassInput image;", "color = subpassLoad(image);"),
    "rejected_texture_binding_array": ("frag", "layout(binding = 2) uniform texture2D images[2];", "color = texture(sampler2D(images[1], plain), uv.xy);"),
    "write_only_image": ("comp", "layout(binding = 2, rgba8) writeonly uniform image2D image;", "imageStore(image, ivec2(lane) % imageSize(image), vec4(1));"),
    "read_only_image": ("comp", "layout(binding = 2, rgba8) readonly uniform image2D image;", "words[0] = packUnorm4x8(imageLoad(image, ivec2(lane)));"),
    "extended_arithmetic": ("comp", "", "uint a = words[lane], b = words[lane + 64]; words[lane] = uaddCarry(a, b, words[lane + 64]); words[lane + 128] = usubBorrow(a, b, words[lane + 192]); umulExtended(a, b, words[lane + 256], words[lane + 320]);"),
    "signed_modulo": ("comp", "", "words[lane] = int(words[lane] >> 1) % int(words[lane + 64] % 1000 + 1);"),
    "float_classes": ("comp", "", "float x = uintBitsToFloat(words[lane]); words[lane] = uint(isnan(x)) + 2 * uint(isinf(x));"),
    "bit_fields": ("comp", "", "words[lane] = bitfieldInsert(bitfieldExtract(words[lane], 3, 9), lane, 20, 4) + findMSB(lane) + findLSB(lane);"),
    "oversized_shift": ("comp", "", "uint amount = 40, zero = 0; if (count > 0) words[lane] = (lane << amount) + lane / zero;"),
    "signed_operations": ("comp", "", "int x = int(words[lane]); words[lane] = abs(x) + sign(x) + x % 7 + clamp(x, -3, 3) - words[1];"),
    "rejected_fallthrough": ("comp", "", "switch (words[lane]) { case 0: tile[lane] = 1; case 1: words[lane] = tile[lane]; break; default: words[lane] = 2; }"),
    "return_before_barrier": ("comp", "", "if (lane >= count) return; tile[lane] = words[lane]; barrier(); for (uint i = 0; i < lane; i++) words[lane] += tile[i];"),
    "loop_with_barrier": ("comp", "", "for (uint i = 0; i < count; i++) { if (lane < i) continue; tile[lane] += i; } for (uint i = 0; i < count; i++) barrier();"),
    "rejected_continue_before_barrier": ("comp", "", "for (uint i = 0; i < count; i++) { if (lane < i) continue; barrier(); }"),
    "rejected_break_after_barrier": ("comp", "", "for (uint i = 0; i < count; i++) { barrier(); if (lane < i) break; }"),
    "rejected_return_in_loop": ("comp", "", "while (true) { if (words[lane] == 0) return; barrier(); }"),
    "rejected_value_from_loop": ("comp", "", "uint i = 0; while (i < lane) i += 4; for (uint j = 0; j < i; j++) barrier();"),
    "rejected_coherent_buffer": ("comp", "layout(binding = 2) coherent buffer Flags { uint flags[]; } other;", "other.flags[lane] = 1;"),
    "rejected_deep_nesting": ("comp", "", "".join(f"if (words[{depth}] > 0) {{ words[{depth}] = 0; " for depth in range(63)) + "}" * 63),
    "deep_nesting": ("comp", "", "".join(f"if (words[{depth}] > 0) {{ words[{depth}] = 0; " for depth in range(62)) + "}" * 62),
    "rejected_large_private_array": ("comp", "", "uint items[70000]; items[words[0]] = 1; words[1] = items[words[2]];"),
}  # fmt: skip


def generate_sources():
    """Return the stage and the source of each shader."""
    return {
        name: (stage, f"{HEADERS[stage]}\n{declarations}\nvoid main() {{ {body} }}")
        for name, (stage, declarations, body) in CASES.items()
    }
