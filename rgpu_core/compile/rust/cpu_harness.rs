//! Runs one compute entry point on the CPU, for one invocation after another.
//! `invocation.rs` is generated. It has the dispatch's dimensions, and the function that calls the entry point.

use std::mem::{align_of, size_of};

include!("invocation.rs");

const LAYOUT_MISMATCH_EXIT_CODE: i32 = 3;
/// A parameter that the GPU code never reads has no data, but needs valid memory.
const MIN_CAPACITY: usize = 1 << 16;

#[derive(Clone)]
#[repr(C, align(64))]
struct Block([u8; 64]);

/// The contents of a file in the current directory.
struct Buffer {
    name: &'static str,
    data: *mut u8,
    length: usize,
    /// The size of the type on the GPU, or the stride of a slice. 0 if it is unknown.
    gpu_size: usize,
}

impl Buffer {
    fn load(index: usize, name: &'static str, gpu_size: usize) -> Self {
        let bytes = std::fs::read(index.to_string()).unwrap();
        let blocks = vec![Block([0; 64]); bytes.len().max(MIN_CAPACITY) / 64 + 2].leak();
        let data = blocks.as_mut_ptr().cast::<u8>();
        unsafe { data.copy_from(bytes.as_ptr(), bytes.len()) };
        Self { name, data, length: bytes.len(), gpu_size }
    }

    fn save(&self, index: usize) {
        std::fs::write(index.to_string(), unsafe { std::slice::from_raw_parts(self.data, self.length) }).unwrap();
    }

    /// Exits unless `T` has the same size as on the GPU. `usize`, for example, does not.
    fn cast<T>(&self, alignment: usize) -> *mut T {
        let (size, gpu_size) = (size_of::<T>(), self.gpu_size);
        let is_valid = if gpu_size == 0 { size <= MIN_CAPACITY } else { size == gpu_size.div_ceil(alignment) * alignment };
        if !is_valid {
            eprintln!("the type of `{}` has {size} bytes on the CPU and {gpu_size} on the GPU", self.name);
            std::process::exit(LAYOUT_MISMATCH_EXIT_CODE);
        }
        self.data.cast()
    }

    fn get_value<T>(&self) -> *mut T {
        self.cast(align_of::<T>())
    }

    fn get_slice<T>(&self) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.cast(1), self.length / self.gpu_size.max(1))
    }
}

/// The entry point's signature selects the implementation.
trait BufferParameter {
    unsafe fn borrow(buffer: &Buffer) -> Self;
}

impl<T> BufferParameter for &T {
    unsafe fn borrow(buffer: &Buffer) -> Self {
        &*buffer.get_value()
    }
}

impl<T> BufferParameter for &mut T {
    unsafe fn borrow(buffer: &Buffer) -> Self {
        &mut *buffer.get_value()
    }
}

impl<T> BufferParameter for &[T] {
    unsafe fn borrow(buffer: &Buffer) -> Self {
        &*buffer.get_slice()
    }
}

impl<T> BufferParameter for &mut [T] {
    unsafe fn borrow(buffer: &Buffer) -> Self {
        &mut *buffer.get_slice()
    }
}

/// Converts a built-in or a specialization constant to the parameter's type, such as `UVec3`.
unsafe fn convert_words<T>(words: &[u32]) -> T {
    if size_of::<T>() != 4 * words.len() {
        eprintln!("a parameter of type {} is not supported", std::any::type_name::<T>());
        std::process::exit(LAYOUT_MISMATCH_EXIT_CODE);
    }
    words.as_ptr().cast::<T>().read_unaligned()
}

struct BuiltIns {
    global_invocation_id: [u32; 3],
    local_invocation_id: [u32; 3],
    local_invocation_index: [u32; 1],
    workgroup_id: [u32; 3],
    num_workgroups: [u32; 3],
}

fn iterate_ids([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

fn main() {
    let load_buffer = |(index, &(name, gpu_size))| Buffer::load(index, name, gpu_size);
    let buffers: Vec<Buffer> = BUFFERS.iter().enumerate().map(load_buffer).collect();
    for workgroup_id in iterate_ids(WORKGROUP_COUNTS) {
        for (index, local_invocation_id) in iterate_ids(WORKGROUP_SIZE).enumerate() {
            let get_global_id = |axis: usize| workgroup_id[axis] * WORKGROUP_SIZE[axis] + local_invocation_id[axis];
            let built_ins = BuiltIns {
                global_invocation_id: std::array::from_fn(get_global_id),
                local_invocation_id,
                local_invocation_index: [index as u32],
                workgroup_id,
                num_workgroups: WORKGROUP_COUNTS,
            };
            unsafe { invoke(&buffers, &built_ins) };
        }
    }
    for (index, buffer) in buffers.iter().enumerate() {
        buffer.save(index);
    }
}
