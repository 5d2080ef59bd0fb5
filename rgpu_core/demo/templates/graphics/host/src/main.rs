//! Draws a triangle with the shaders, and shows it in the terminal.

mod gpu;
mod bindings {
    include!(concat!(env!("OUT_DIR"), "/shaders.rs"));
}

use ash::vk;
use bindings::@MODULE@::entry_points::{main_fs, main_vs};
use gpu::{Gpu, Result};
use shared::Scene;
use std::{ffi::CString, process::ExitCode};

const SIZE: vk::Extent2D = vk::Extent2D {
    width: 64,
    height: 40,
};
const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
const COLOR_ASPECT: vk::ImageAspectFlags = vk::ImageAspectFlags::COLOR;

/// The pass clears the image and transitions it to the transfer source layout.
fn create_render_pass(gpu: &Gpu) -> Result<vk::RenderPass> {
    let attachments = [vk::AttachmentDescription::default()
        .format(FORMAT)
        .samples(vk::SampleCountFlags::TYPE_1)
        .load_op(vk::AttachmentLoadOp::CLEAR)
        .final_layout(vk::ImageLayout::TRANSFER_SRC_OPTIMAL)];
    let color_references =
        [vk::AttachmentReference::default().layout(vk::ImageLayout::COLOR_ATTACHMENT_OPTIMAL)];
    let subpasses = [vk::SubpassDescription::default().color_attachments(&color_references)];
    let transfer_dependency = [vk::SubpassDependency::default()
        .dst_subpass(vk::SUBPASS_EXTERNAL)
        .src_stage_mask(vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT)
        .src_access_mask(vk::AccessFlags::COLOR_ATTACHMENT_WRITE)
        .dst_stage_mask(vk::PipelineStageFlags::TRANSFER)
        .dst_access_mask(vk::AccessFlags::TRANSFER_READ)];
    let info = vk::RenderPassCreateInfo::default()
        .attachments(&attachments)
        .subpasses(&subpasses)
        .dependencies(&transfer_dependency);
    Ok(unsafe { gpu.device.create_render_pass(&info, None) }?)
}

fn create_render_target(gpu: &Gpu, pass: vk::RenderPass) -> Result<(vk::Image, vk::Framebuffer)> {
    let device = &gpu.device;
    let info = vk::ImageCreateInfo::default()
        .image_type(vk::ImageType::TYPE_2D)
        .format(FORMAT)
        .extent(SIZE.into())
        .mip_levels(1)
        .array_layers(1)
        .samples(vk::SampleCountFlags::TYPE_1)
        .usage(vk::ImageUsageFlags::COLOR_ATTACHMENT | vk::ImageUsageFlags::TRANSFER_SRC);
    unsafe {
        let image = device.create_image(&info, None)?;
        let memory = gpu.allocate_memory(
            device.get_image_memory_requirements(image),
            vk::MemoryPropertyFlags::DEVICE_LOCAL,
        )?;
        device.bind_image_memory(image, memory, 0)?;
        let subresource_range = vk::ImageSubresourceRange::default()
            .aspect_mask(COLOR_ASPECT)
            .level_count(1)
            .layer_count(1);
        let info = vk::ImageViewCreateInfo::default()
            .image(image)
            .view_type(vk::ImageViewType::TYPE_2D)
            .format(FORMAT)
            .subresource_range(subresource_range);
        let views = [device.create_image_view(&info, None)?];
        let info = vk::FramebufferCreateInfo::default()
            .render_pass(pass)
            .attachments(&views)
            .width(SIZE.width)
            .height(SIZE.height)
            .layers(1);
        Ok((image, device.create_framebuffer(&info, None)?))
    }
}

fn create_pipeline(
    gpu: &Gpu,
    pass: vk::RenderPass,
    layout: vk::PipelineLayout,
) -> Result<vk::Pipeline> {
    let names = [CString::new(main_vs::NAME)?, CString::new(main_fs::NAME)?];
    let stages = [
        vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::VERTEX)
            .module(gpu.create_shader_module(main_vs::NAME)?)
            .name(&names[0]),
        vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::FRAGMENT)
            .module(gpu.create_shader_module(main_fs::NAME)?)
            .name(&names[1]),
    ];
    let vertex_input = vk::PipelineVertexInputStateCreateInfo::default();
    let input_assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
        .topology(vk::PrimitiveTopology::TRIANGLE_LIST);
    let viewports = [vk::Viewport::default()
        .width(SIZE.width as f32)
        .height(SIZE.height as f32)
        .max_depth(1.0)];
    let scissors = [SIZE.into()];
    let viewport = vk::PipelineViewportStateCreateInfo::default()
        .viewports(&viewports)
        .scissors(&scissors);
    let rasterization = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
    let samples = vk::PipelineMultisampleStateCreateInfo::default()
        .rasterization_samples(vk::SampleCountFlags::TYPE_1);
    let blend_attachments = [vk::PipelineColorBlendAttachmentState::default()
        .color_write_mask(vk::ColorComponentFlags::RGBA)];
    let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&blend_attachments);
    let info = vk::GraphicsPipelineCreateInfo::default()
        .stages(&stages)
        .vertex_input_state(&vertex_input)
        .input_assembly_state(&input_assembly)
        .viewport_state(&viewport)
        .rasterization_state(&rasterization)
        .multisample_state(&samples)
        .color_blend_state(&blend)
        .layout(layout)
        .render_pass(pass);
    let pipelines = unsafe {
        gpu.device
            .create_graphics_pipelines(vk::PipelineCache::null(), &[info], None)
    };
    Ok(pipelines.map_err(|(_, error)| error)?[0])
}

fn draw_scene(gpu: &Gpu, scene: &Scene) -> Result<Vec<[u8; 4]>> {
    let device = &gpu.device;
    let pixels = gpu.create_buffer(
        &[[0; 4]; (SIZE.width * SIZE.height) as usize],
        vk::BufferUsageFlags::TRANSFER_DST,
    )?;
    let pass = create_render_pass(gpu)?;
    let (image, framebuffer) = create_render_target(gpu, pass)?;
    unsafe {
        let constants =
            std::slice::from_raw_parts((scene as *const Scene).cast(), size_of::<Scene>());
        let ranges = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::VERTEX)
            .size(constants.len() as u32)];
        let layout = device.create_pipeline_layout(
            &vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges),
            None,
        )?;
        let pipeline = create_pipeline(gpu, pass, layout)?;
        let clear_values = [vk::ClearValue::default()];
        let begin = vk::RenderPassBeginInfo::default()
            .render_pass(pass)
            .framebuffer(framebuffer)
            .render_area(SIZE.into())
            .clear_values(&clear_values);
        let layer = vk::ImageSubresourceLayers::default()
            .aspect_mask(COLOR_ASPECT)
            .layer_count(1);
        let copy = vk::BufferImageCopy::default()
            .image_subresource(layer)
            .image_extent(SIZE.into());
        gpu.submit_commands(|commands| {
            device.cmd_begin_render_pass(commands, &begin, vk::SubpassContents::INLINE);
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, pipeline);
            device.cmd_push_constants(commands, layout, vk::ShaderStageFlags::VERTEX, 0, constants);
            device.cmd_draw(commands, 3, 1, 0, 0);
            device.cmd_end_render_pass(commands);
            device.cmd_copy_image_to_buffer(
                commands,
                image,
                vk::ImageLayout::TRANSFER_SRC_OPTIMAL,
                pixels.handle,
                &[copy],
            );
        })?;
    }
    Ok(pixels.read())
}

fn run_example() -> Result<()> {
    let gpu = Gpu::new(vk::QueueFlags::GRAPHICS)?;
    let scene = Scene {
        time: 0.0,
        aspect_ratio: SIZE.width as f32 / SIZE.height as f32,
    };
    let pixels = draw_scene(&gpu, &scene)?;
    // A half-block character displays two vertically adjacent pixels.
    for rows in pixels.chunks(2 * SIZE.width as usize) {
        let (upper, lower) = rows.split_at(SIZE.width as usize);
        for (top, bottom) in upper.iter().zip(lower) {
            print!(
                "\x1b[38;2;{};{};{};48;2;{};{};{}m▀",
                top[0], top[1], top[2], bottom[0], bottom[1], bottom[2]
            );
        }
        println!("\x1b[0m");
    }
    let covered_count = pixels.iter().filter(|pixel| pixel[3] > 0).count();
    println!("{} drew {covered_count} pixels.", gpu.name);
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
