"""Compute shaders in SPIR-V assembly, as the fields of `assemble_buffer_shader`."""

CONVERT = "%converted = OpUConvert %int_type %word %new = OpUConvert %u32 %converted"
FROM_FLOAT = " %new = OpBitcast %u32 %result"


def create_storage_image_case(image_format, annotation="", binding=1):
    return {
        "capabilities": "OpCapability StorageImageExtendedFormats",
        "annotations": f"OpDecorate %image DescriptorSet 0 OpDecorate %image Binding {binding} {annotation}",
        "declarations": f"""%texture = OpTypeImage %f32 2D 0 0 0 2 {image_format}
            %pointer = OpTypePointer UniformConstant %texture %image = OpVariable %pointer UniformConstant
            %uvec2 = OpTypeVector %u32 2 %origin = OpConstantNull %uvec2
            %vec4 = OpTypeVector %f32 4 %black = OpConstantNull %vec4""",
        "code": "%loaded = OpLoad %texture %image OpImageWrite %loaded %origin %black %new = OpCopyObject %u32 %word",
    }


CASES = {
    "addition": {"code": "%new = OpIAdd %u32 %word %three"},
    "an atomic": {"code": "%new = OpAtomicOr %u32 %first %one %zero %three"},
    "a square root": {"code": "%result = OpExtInst %f32 %glsl Sqrt %float" + FROM_FLOAT},
    "u8": {"capabilities": "OpCapability Int8", "declarations": "%int_type = OpTypeInt 8 0", "code": CONVERT},
    "u64": {"capabilities": "OpCapability Int64", "declarations": "%int_type = OpTypeInt 64 0", "code": CONVERT},
    "infinity": {
        "declarations": "%infinity = OpConstant %f32 0x1p+128",
        "code": "%result = OpFAdd %f32 %float %infinity" + FROM_FLOAT,
    },
    "a carry": {
        "declarations": "%pair = OpTypeStruct %u32 %u32",
        "code": "%composite = OpIAddCarry %pair %word %three %new = OpCompositeExtract %u32 %composite 1",
    },
    "compare-exchange": {"code": "%new = OpAtomicCompareExchange %u32 %first %one %zero %zero %three %word"},
    "a test for NaN": {
        "declarations": "%bool = OpTypeBool",
        "code": "%nan = OpIsNan %bool %float %new = OpSelect %u32 %nan %one %zero",
    },
    "a computed specialization constant": {
        "declarations": "%spec_value = OpSpecConstant %u32 2 %sum = OpSpecConstantOp %u32 IAdd %spec_value %one",
        "code": "%new = OpIAdd %u32 %word %sum",
    },
    "a specialized vector": {
        "declarations": "%spec_value = OpSpecConstant %u32 2 %pair = OpTypeVector %u32 2 "
        "%composite = OpSpecConstantComposite %pair %spec_value %one",
        "annotations": "OpDecorate %spec_value SpecId 1",
        "code": "%new = OpCompositeExtract %u32 %composite 0",
    },
    "an atomic on a component": {
        "annotations": "OpDecorate %pair_block Block OpMemberDecorate %pair_block 0 Offset 0 "
        "OpDecorate %pairs DescriptorSet 0 OpDecorate %pairs Binding 1",
        "declarations": "%pair = OpTypeVector %u32 2 %pair_block = OpTypeStruct %pair "
        "%pointer = OpTypePointer StorageBuffer %pair_block %pairs = OpVariable %pointer StorageBuffer",
        "code": "%component = OpAccessChain %word_pointer %pairs %zero %one "
        "%new = OpAtomicOr %u32 %component %one %zero %three",
    },
    "a coherent buffer": {"annotations": "OpDecorate %buffer Coherent"},
    "a volatile buffer": {"annotations": "OpDecorate %buffer Volatile"},
    "a coherent field": {"annotations": "OpMemberDecorate %block 0 Coherent"},
    "a write-only buffer": {"annotations": "OpDecorate %buffer NonReadable"},
    "an unsigned negation": {"code": "%new = OpSNegate %u32 %word"},
    "a read-write rgba8 image": create_storage_image_case("Rgba8"),
    "a write-only rgba8 image": create_storage_image_case("Rgba8", "OpDecorate %image NonReadable"),
    "a read-write r32f image": create_storage_image_case("R32f"),
    "an r8 image": create_storage_image_case("R8", "OpDecorate %image NonReadable"),
    "a shared binding": create_storage_image_case("R32f", binding=0),
    "a division by zero": {"code": "%new = OpUDiv %u32 %word %zero"},
    "an oversized shift": {
        "declarations": "%forty = OpConstant %u32 40",
        "code": "%new = OpShiftLeftLogical %u32 %word %forty",
    },
    "rounding to f16": {"code": "%result = OpQuantizeToF16 %f32 %float" + FROM_FLOAT},
}
