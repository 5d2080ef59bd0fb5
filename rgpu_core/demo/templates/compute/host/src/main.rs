//! Runs the kernel on a range of numbers, and compares the results with the same code on the CPU.

mod gpu;
mod bindings {
    include!(concat!(env!("OUT_DIR"), "/shaders.rs"));
}

use ash::vk;
use bindings::@MODULE@::entry_points::factorize::{bindings::NUMBERS, NAME, WORKGROUP_SIZE};
use gpu::{Gpu, Result};
use std::{ffi::CString, process::ExitCode};

fn run_kernel(gpu: &Gpu, numbers: &[u32]) -> Result<Vec<u32>> {
    const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
    const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
    let device = &gpu.device;
    let buffer = gpu.create_buffer(numbers, vk::BufferUsageFlags::STORAGE_BUFFER)?;
    let name = CString::new(NAME)?;
    let stage = vk::PipelineShaderStageCreateInfo::default()
        .stage(vk::ShaderStageFlags::COMPUTE)
        .module(gpu.create_shader_module(NAME)?)
        .name(&name);
    unsafe {
        let bindings = [vk::DescriptorSetLayoutBinding::default()
            .binding(NUMBERS.binding)
            .descriptor_type(STORAGE)
            .descriptor_count(1)
            .stage_flags(stage.stage)];
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
        let layout = device.create_pipeline_layout(&info, None)?;
        let info = vk::ComputePipelineCreateInfo::default()
            .stage(stage)
            .layout(layout);
        let pipelines = device
            .create_compute_pipelines(vk::PipelineCache::null(), &[info], None)
            .map_err(|(_, error)| error)?;

        let sizes = [vk::DescriptorPoolSize::default()
            .ty(STORAGE)
            .descriptor_count(1)];
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(1)
            .pool_sizes(&sizes);
        let pool = device.create_descriptor_pool(&info, None)?;
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(pool)
            .set_layouts(&set_layouts);
        let sets = device.allocate_descriptor_sets(&info)?;
        let buffer_info = [vk::DescriptorBufferInfo::default()
            .buffer(buffer.handle)
            .range(vk::WHOLE_SIZE)];
        let write = vk::WriteDescriptorSet::default()
            .dst_set(sets[0])
            .dst_binding(NUMBERS.binding)
            .descriptor_type(STORAGE)
            .buffer_info(&buffer_info);
        device.update_descriptor_sets(&[write], &[]);

        gpu.submit_commands(|commands| {
            device.cmd_bind_pipeline(commands, COMPUTE, pipelines[0]);
            device.cmd_bind_descriptor_sets(commands, COMPUTE, layout, 0, &sets, &[]);
            device.cmd_dispatch(
                commands,
                (numbers.len() as u32).div_ceil(WORKGROUP_SIZE[0]),
                1,
                1,
            );
        })?;
    }
    Ok(buffer.read())
}

fn run_example() -> Result<()> {
    let gpu = Gpu::new(vk::QueueFlags::COMPUTE)?;
    let numbers: Vec<u32> = (2..10_000).collect();
    let factors = run_kernel(&gpu, &numbers)?;
    let mut prime_count = 0;
    for (&number, &factor) in numbers.iter().zip(&factors) {
        let expected = shared::find_smallest_factor(number);
        if factor != expected {
            return Err(
                format!("for {number}, the GPU returned {factor}, expected {expected}").into(),
            );
        }
        prime_count += u32::from(factor == number);
    }
    println!(
        "{} found {prime_count} primes below 10000, and the CPU agrees.",
        gpu.name
    );
    Ok(())
}

fn main() -> ExitCode {
    run_example().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
