/// The discriminant is the stage's `VkShaderStageFlagBits` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Stage {
    Vertex = 0x1,
    TessellationControl = 0x2,
    TessellationEvaluation = 0x4,
    Geometry = 0x8,
    Fragment = 0x10,
    Compute = 0x20,
    Task = 0x40,
    Mesh = 0x80,
    RayGeneration = 0x100,
    AnyHit = 0x200,
    ClosestHit = 0x400,
    Miss = 0x800,
    Intersection = 0x1000,
    Callable = 0x2000,
}

/// The discriminant is the `VkDescriptorType` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
pub enum DescriptorType {
    Sampler = 0,
    CombinedImageSampler = 1,
    SampledImage = 2,
    StorageImage = 3,
    UniformTexelBuffer = 4,
    StorageTexelBuffer = 5,
    UniformBuffer = 6,
    StorageBuffer = 7,
    InputAttachment = 10,
    AccelerationStructureKhr = 1_000_150_000,
    SampleWeightImageQcom = 1_000_440_000,
    BlockMatchImageQcom = 1_000_440_001,
    TensorArm = 1_000_460_000,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    pub name: &'static str,
    pub set: u32,
    pub binding: u32,
    pub descriptor_type: DescriptorType,
    /// `None` for an array whose length the host sets.
    pub count: Option<u32>,
    pub writable: bool,
    /// The bound range must be a multiple of this many bytes.
    pub size_multiple: u32,
}

#[derive(Clone, Copy)]
pub struct EntryPoint {
    pub name: &'static str,
    /// The file name of the rule source, such as `"blur.comp"`. `None` for Rust.
    pub source: Option<&'static str>,
    pub stage: Stage,
    pub workgroup_size: Option<[u32; 3]>,
    pub bindings: &'static [Binding],
    /// The offset and the size, in bytes.
    pub push_constants: Option<(u32, u32)>,
    /// The SPIR-V module that contains the entry point.
    pub words: &'static [u32],
    /// The module's WGSL translation, for the `naga-wgsl` target.
    pub wgsl: Option<&'static str>,
}

/// A device's features and extensions, by Vulkan name. In `Variant::needs`, those that the host must enable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Device<'a> {
    /// Such as `(1, 2)`.
    pub vulkan_version: (u32, u32),
    /// Such as `"shaderInt64"`.
    pub features: &'a [&'a str],
    /// Such as `"VK_KHR_ray_query"`.
    pub extensions: &'a [&'a str],
    /// Such as `"VK_SUBGROUP_FEATURE_VOTE"`. These are checked, not enabled.
    pub properties: &'a [&'a str],
}

#[derive(Clone, Copy)]
pub struct Variant {
    pub name: &'static str,
    pub target: &'static str,
    pub needs: Device<'static>,
    pub entry_points: &'static [EntryPoint],
}

impl Variant {
    /// Finds an entry point by its name or by its source file name.
    pub fn entry_point(&self, name: &str) -> Option<&'static EntryPoint> {
        self.entry_points.iter().find(|entry| entry.name == name || entry.source == Some(name))
    }

    pub fn runs_on(&self, device: &Device<'_>) -> bool {
        let has = |offered: &[&str], needed: &[&str]| needed.iter().all(|name| offered.contains(name));
        device.vulkan_version >= self.needs.vulkan_version
            && has(device.features, self.needs.features)
            && has(device.extensions, self.needs.extensions)
            && has(device.properties, self.needs.properties)
    }
}
