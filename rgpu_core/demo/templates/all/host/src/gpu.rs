//! Minimal Vulkan setup to run a shader once. The process then exits, so no object is destroyed.

use crate::bindings::{Device, Variant, @MODULE@};
use ash::vk;
use std::{error::Error, marker::PhantomData, slice};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

const NO_DEVICE: &str = "no Vulkan 1.2 device was found. Install your GPU's driver, \
    or run on the CPU with `rgpu-tui with-lavapipe cargo run -p @HOST@`";

pub struct Gpu {
    pub name: String,
    pub device: ash::Device,
    /// The most capable shader variant that this device supports.
    pub variant: &'static Variant,
    queue_family: u32,
    memory_properties: vk::PhysicalDeviceMemoryProperties,
    _library: ash::Entry,
}

/// A buffer in mapped, host-visible memory.
pub struct Buffer<'gpu, T> {
    pub handle: vk::Buffer,
    mapped_pointer: *mut T,
    len: usize,
    _gpu: PhantomData<&'gpu Gpu>,
}

impl<T: Copy> Buffer<'_, T> {
    pub fn read(&self) -> Vec<T> {
        unsafe { slice::from_raw_parts(self.mapped_pointer, self.len) }.to_vec()
    }
}

/// macOS does not search the directories of the Vulkan SDK and of Homebrew for the loader.
unsafe fn load_vulkan() -> Option<ash::Entry> {
    let sdk = std::env::var("VULKAN_SDK").ok();
    let prefixes = [sdk.as_deref(), Some("/opt/homebrew"), Some("/usr/local")];
    let mut paths = prefixes
        .into_iter()
        .flatten()
        .filter(|_| cfg!(target_os = "macos"))
        .map(|prefix| format!("{prefix}/lib/libvulkan.1.dylib"));
    unsafe { ash::Entry::load() }
        .ok()
        .or_else(|| paths.find_map(|path| unsafe { ash::Entry::load_from(path) }.ok()))
}

/// Returns the names in one list of the variants' needs that the device supports.
fn select_needs(
    get_names: impl Fn(&Device<'static>) -> &'static [&'static str],
    is_supported: impl Fn(&str) -> bool,
) -> Vec<&'static str> {
    let mut names: Vec<_> = @MODULE@::VARIANTS
        .iter()
        .flat_map(|variant| get_names(&variant.needs).iter().copied())
        .filter(|name| is_supported(name))
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// `report` is the `Debug` output of Vulkan structs, in which `shaderInt8` is `shader_int8`.
fn is_reported_true(report: &str, name: &str) -> bool {
    let field = format!(" {}: 1", name.replace('_', "").to_lowercase());
    report.replace('_', "").contains(&field)
}

impl Gpu {
    /// Opens the first device with a queue that supports `queue_flags`. CPU devices come last.
    pub fn new(queue_flags: vk::QueueFlags) -> Result<Self> {
        unsafe {
            let library = load_vulkan().ok_or(NO_DEVICE)?;
            let application =
                vk::ApplicationInfo::default().api_version(vk::make_api_version(0, 1, 4, 0));
            let mut info = vk::InstanceCreateInfo::default().application_info(&application);
            let mut extensions = vec![];
            if cfg!(target_os = "macos") {
                const PORTABILITY: [*const std::ffi::c_char; 1] =
                    [ash::khr::portability_enumeration::NAME.as_ptr()];
                info = info
                    .flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR)
                    .enabled_extension_names(&PORTABILITY);
                extensions.push(ash::khr::portability_subset::NAME.as_ptr());
            }
            let instance = library
                .create_instance(&info, None)
                .map_err(|_| NO_DEVICE)?;

            let (physical_device, properties, queue_family) = instance
                .enumerate_physical_devices()
                .map_err(|_| NO_DEVICE)?
                .into_iter()
                .filter_map(|physical_device| {
                    let properties = instance.get_physical_device_properties(physical_device);
                    let families =
                        instance.get_physical_device_queue_family_properties(physical_device);
                    let family = families
                        .iter()
                        .position(|family| family.queue_flags.contains(queue_flags))?;
                    (properties.api_version >= vk::API_VERSION_1_2).then_some((
                        physical_device,
                        properties,
                        family as u32,
                    ))
                })
                .min_by_key(|(_, properties, _)| {
                    properties.device_type == vk::PhysicalDeviceType::CPU
                })
                .ok_or(NO_DEVICE)?;

            // The extensions that a variant needs are enabled if the device has them.
            let available = instance.enumerate_device_extension_properties(physical_device)?;
            let find_extension = |name: &str| {
                available
                    .iter()
                    .filter_map(|extension| extension.extension_name_as_c_str().ok())
                    .find(|other| other.to_bytes() == name.as_bytes())
            };
            let variant_extensions = select_needs(
                |needs| needs.extensions,
                |name| find_extension(name).is_some(),
            );
            extensions.extend(
                variant_extensions
                    .iter()
                    .filter_map(|name| Some(find_extension(name)?.as_ptr())),
            );

            // Every core feature that the device has is enabled. For the features of an extension,
            // add its struct to this chain and to `report`.
            let mut features_1_1 = vk::PhysicalDeviceVulkan11Features::default();
            let mut features_1_2 = vk::PhysicalDeviceVulkan12Features::default();
            let mut features_1_3 = vk::PhysicalDeviceVulkan13Features::default();
            let mut features = vk::PhysicalDeviceFeatures2::default()
                .push_next(&mut features_1_1)
                .push_next(&mut features_1_2);
            if properties.api_version >= vk::API_VERSION_1_3 {
                features = features.push_next(&mut features_1_3);
            }
            instance.get_physical_device_features2(physical_device, &mut features);
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(queue_family)
                .queue_priorities(&[1.0])];
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&extensions)
                .push_next(&mut features);
            let device = instance.create_device(physical_device, &info, None)?;

            let mut properties_1_1 = vk::PhysicalDeviceVulkan11Properties::default();
            let mut properties_1_2 = vk::PhysicalDeviceVulkan12Properties::default();
            let mut chain = vk::PhysicalDeviceProperties2::default()
                .push_next(&mut properties_1_1)
                .push_next(&mut properties_1_2);
            instance.get_physical_device_properties2(physical_device, &mut chain);
            let features_1_0 = features.features;
            let report = format!(
                "{:?}",
                (
                    (features_1_0, features_1_1, features_1_2, features_1_3),
                    (properties_1_1, properties_1_2)
                )
            );
            let subgroup_flags = format!("{:?}", properties_1_1.subgroup_supported_operations);
            let is_supported = |name: &str| match name.strip_prefix("VK_SUBGROUP_FEATURE_") {
                Some(flag) => subgroup_flags.split(" | ").any(|other| other == flag),
                None => is_reported_true(&report, name),
            };
            let variant = @MODULE@::best_variant(&Device {
                vulkan_version: (1, vk::api_version_minor(properties.api_version)),
                features: &select_needs(|needs| needs.features, is_supported),
                extensions: &variant_extensions,
                properties: &select_needs(|needs| needs.properties, is_supported),
            });
            Ok(Self {
                variant: variant.ok_or("the device supports no shader variant")?,
                name: properties
                    .device_name_as_c_str()?
                    .to_string_lossy()
                    .into_owned(),
                device,
                queue_family,
                memory_properties: instance.get_physical_device_memory_properties(physical_device),
                _library: library,
            })
        }
    }

    /// Creates the shader module that contains the entry point `name`.
    pub fn create_shader_module(&self, name: &str) -> Result<vk::ShaderModule> {
        let entry = self
            .variant
            .entry_point(name)
            .ok_or("the entry point is not in the variant")?;
        let info = vk::ShaderModuleCreateInfo::default().code(entry.words);
        Ok(unsafe { self.device.create_shader_module(&info, None) }?)
    }

    pub fn allocate_memory(
        &self,
        requirements: vk::MemoryRequirements,
        flags: vk::MemoryPropertyFlags,
    ) -> Result<vk::DeviceMemory> {
        let type_index = (0..self.memory_properties.memory_type_count)
            .find(|&type_index| {
                requirements.memory_type_bits >> type_index & 1 == 1
                    && self.memory_properties.memory_types[type_index as usize]
                        .property_flags
                        .contains(flags)
            })
            .ok_or("no memory type has the required properties")?;
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(requirements.size)
            .memory_type_index(type_index);
        Ok(unsafe { self.device.allocate_memory(&info, None) }?)
    }

    pub fn create_buffer<T: Copy>(
        &self,
        items: &[T],
        usage: vk::BufferUsageFlags,
    ) -> Result<Buffer<'_, T>> {
        let size = std::mem::size_of_val(items) as u64;
        let memory_flags =
            vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        unsafe {
            let handle = self.device.create_buffer(
                &vk::BufferCreateInfo::default().size(size).usage(usage),
                None,
            )?;
            let memory = self.allocate_memory(
                self.device.get_buffer_memory_requirements(handle),
                memory_flags,
            )?;
            self.device.bind_buffer_memory(handle, memory, 0)?;
            let mapped_pointer = self
                .device
                .map_memory(memory, 0, size, vk::MemoryMapFlags::empty())?
                .cast::<T>();
            mapped_pointer.copy_from(items.as_ptr(), items.len());
            Ok(Buffer {
                handle,
                mapped_pointer,
                len: items.len(),
                _gpu: PhantomData,
            })
        }
    }

    /// Submits the commands from `record`, and waits until their writes are visible to the host.
    pub fn submit_commands(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let device = &self.device;
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.queue_family);
            let pool = device.create_command_pool(&info, None)?;
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?;
            device.begin_command_buffer(commands[0], &vk::CommandBufferBeginInfo::default())?;
            record(commands[0]);
            let barrier = vk::MemoryBarrier::default()
                .src_access_mask(vk::AccessFlags::MEMORY_WRITE)
                .dst_access_mask(vk::AccessFlags::HOST_READ);
            let (source_stage, destination_stage) = (
                vk::PipelineStageFlags::ALL_COMMANDS,
                vk::PipelineStageFlags::HOST,
            );
            device.cmd_pipeline_barrier(
                commands[0],
                source_stage,
                destination_stage,
                vk::DependencyFlags::empty(),
                &[barrier],
                &[],
                &[],
            );
            device.end_command_buffer(commands[0])?;
            let queue = device.get_device_queue(self.queue_family, 0);
            device.queue_submit(
                queue,
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                vk::Fence::null(),
            )?;
            Ok(device.queue_wait_idle(queue)?)
        }
    }
}
