//! Compiled twice: for the GPU, and for the host.
#![no_std]

/// The push constants.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scene {
    /// In seconds. The preview of rgpu-tui sets both fields, by their names.
    pub time: f32,
    /// The image width divided by its height.
    pub aspect_ratio: f32,
}
