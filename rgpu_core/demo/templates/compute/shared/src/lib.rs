//! Compiled twice: for the GPU, and for the host.
#![no_std]

/// Returns `number` if it is prime.
pub fn find_smallest_factor(number: u32) -> u32 {
    let mut factor = 2;
    while factor <= number / factor {
        if number / factor * factor == number {
            return factor;
        }
        factor += 1;
    }
    number
}
