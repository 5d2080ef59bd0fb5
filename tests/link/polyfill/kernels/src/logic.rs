//! The body of each kernel, for one invocation. The shader and the host program both compile this file.
//!
//! The structs have no padding, whose contents would be unspecified after a copy.

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    pub tag: u8,
    pub delta: i8,
    pub short: i16,
    pub weight: f32,
    pub total: u64,
    pub bytes: [u8; 6],
    pub count: u16,
    pub signed: i64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rgb {
    pub red: u8,
    pub green: u8,
    pub blue: u8,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Account {
    pub number: u32,
    pub flags: u32,
    pub balance: i64,
    pub history: [u64; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Settings {
    pub scale: u8,
    pub bias: i8,
    pub limit: u16,
    pub step: u32,
    pub seed: u64,
}

/// Invocations in different workgroups write adjacent bytes.
pub fn scatter_bytes(id: usize, input: &[u8], output: &mut [u8]) {
    let index = id % 64 * 16 + id / 64;
    output[index] = input[id].wrapping_mul(3) ^ input[input.len() - 1 - id] >> 1;
}

pub fn update_shorts(id: usize, input: &[i16], output: &mut [i16]) {
    output[id] = (output[id] >> 3).wrapping_sub(input[id ^ 1] / 5);
}

/// Three-byte elements cross word boundaries.
pub fn swizzle_pixels(id: usize, input: &[Rgb], output: &mut [Rgb]) {
    let pixel = input[id];
    output[id] = Rgb { red: pixel.blue, green: pixel.green.wrapping_add(pixel.red), blue: !output[id].blue };
}

pub fn update_fields(id: usize, input: &[Record], output: &mut [Record]) {
    let index = input[id].tag as usize % 6;
    output[id].delta = input[id].delta >> 1;
    output[id].bytes[index] = input[id].bytes[5 - index];
    output[id].weight = input[id].total as f32;
    output[id].count = output[id].count.wrapping_add(input.len() as u16);
    output[id].signed = input[id].signed / 1_000_003 + input[id].short as i64;
}

#[inline(never)]
fn advance_record(record: Record, factor: &mut u64) -> Record {
    *factor = factor.wrapping_mul(record.total | 1);
    Record { tag: record.tag.wrapping_add(*factor as u8), short: record.short.wrapping_neg(), total: *factor, ..record }
}

pub fn copy_records(id: usize, input: &[Record], output: &mut [Record]) {
    let mut factor = id as u64 + 0x1_0000_0001;
    let mut record = advance_record(advance_record(input[id], &mut factor), &mut factor);
    record.weight = 1.5;
    output[id] = record;
}

pub fn update_accounts(id: usize, input: &[Account], output: &mut [Account]) {
    let mut account = input[id];
    account.history[account.flags as usize & 1] ^= account.balance as u64 >> 7;
    account.balance = account.balance.wrapping_mul(-3);
    output[id] = account;
}

pub fn index_local_arrays(id: usize, input: &[u64], output: &mut [u64]) {
    let mut counts = [0u8; 8];
    let mut sums = [0i16; 4];
    let mut remaining = input[id];
    while remaining != 0 {
        counts[(remaining % 8) as usize] = counts[(remaining % 8) as usize].wrapping_add(77);
        sums[(remaining % 4) as usize] = sums[(remaining % 4) as usize].wrapping_sub(remaining as i16);
        remaining /= 10;
    }
    output[id] = (counts[id % 8] as u64) << 40 ^ sums[id % 4] as i64 as u64;
}

pub fn apply_settings(id: usize, settings: &Settings, output: &mut [u64]) {
    let divisor = (settings.bias | 1 | 2 << (id & 1)).max(-100).min(-2);
    let byte_term = (id as u8).wrapping_mul(settings.scale) as i8 / divisor;
    let short_term = (id as u16 * 61).min(settings.limit);
    output[id] = settings.seed.wrapping_mul(settings.step as u64 + short_term as u64) ^ byte_term as i64 as u64;
}

pub fn store_workgroup_data(local: usize, id: usize, input: &[u64], totals: &mut [u64; 64], bytes: &mut [u8; 64]) {
    totals[local] = input[id].wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bytes[local] = (input[id] >> 29) as u8;
}

pub fn load_workgroup_data(local: usize, totals: &[u64; 64], bytes: &[u8; 64]) -> u64 {
    totals[63 - local].wrapping_add(totals[local ^ 1] >> (bytes[(local + 17) % 64] & 63))
}
