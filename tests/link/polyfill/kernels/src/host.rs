//! Runs a kernel's invocations sequentially. Standard input is the input buffer, then an output buffer of equal size.

use std::io::{Read, Write};

mod logic;

const INVOCATION_COUNT: usize = 1024;

fn run_invocations<T>(kernel: impl Fn(usize, &[T], &mut [T]), input: &[u64], output: &mut [u64]) {
    // SAFETY: every bit pattern is valid for these types, and their alignment is at most that of `u64`.
    let (input, output) = unsafe { (input.align_to().1, output.align_to_mut().1) };
    (0..INVOCATION_COUNT).for_each(|id| kernel(id, input, output));
}

fn apply_settings(id: usize, input: &[u64], output: &mut [u64]) {
    logic::apply_settings(id, unsafe { &*input.as_ptr().cast() }, output);
}

fn exchange_workgroup_data(id: usize, input: &[u64], output: &mut [u64]) {
    let (mut totals, mut bytes) = ([0; 64], [0; 64]);
    (0..64).for_each(|local| logic::store_workgroup_data(local, id / 64 * 64 + local, input, &mut totals, &mut bytes));
    output[id] = logic::load_workgroup_data(id % 64, &totals, &bytes);
}

fn main() {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).unwrap();
    let mut words: Vec<u64> = bytes.chunks(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())).collect();
    let (input, output) = words.split_at_mut(bytes.len() / 16);
    match std::env::args().nth(1).unwrap().as_str() {
        "scatter_bytes" => run_invocations(logic::scatter_bytes, input, output),
        "update_shorts" => run_invocations(logic::update_shorts, input, output),
        "swizzle_pixels" => run_invocations(logic::swizzle_pixels, input, output),
        "update_fields" => run_invocations(logic::update_fields, input, output),
        "copy_records" => run_invocations(logic::copy_records, input, output),
        "update_accounts" => run_invocations(logic::update_accounts, input, output),
        "index_local_arrays" => run_invocations(logic::index_local_arrays, input, output),
        "read_uniform" | "read_push_constants" => run_invocations(apply_settings, input, output),
        "exchange_workgroup_data" => run_invocations(exchange_workgroup_data, input, output),
        other => panic!("unknown kernel `{other}`"),
    }
    let bytes: Vec<u8> = output.iter().flat_map(|word| word.to_le_bytes()).collect();
    std::io::stdout().write_all(&bytes).unwrap();
}
