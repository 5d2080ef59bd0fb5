//! Runs the shaders' simulation on the CPU and draws one frame of it as text: `cargo run -p host`.

use common::{Frame, Particle};

const COLUMNS: usize = 72;
const ROWS: usize = 20;
const SHADES: [char; 5] = [' ', '.', ':', '*', '#'];

fn main() {
    let frame = Frame {
        seed: 7,
        seconds: 1.0 / 60.0,
        gravity: 2.0,
        radius: 0.01,
    };
    let mut counts = [[0; COLUMNS]; ROWS];
    for index in 0..2048 {
        let mut particle = Particle::launch(&frame, index);
        for _ in 0..index % 128 {
            particle.advance(&frame);
        }
        let column = ((particle.x + 2.0) / 4.0 * COLUMNS as f32) as usize;
        let row = ((1.0 - particle.y) / 2.0 * ROWS as f32) as usize;
        counts[row.min(ROWS - 1)][column.min(COLUMNS - 1)] += 1;
    }
    for row in counts {
        let line: String = row
            .iter()
            .map(|&count| SHADES[count.min(SHADES.len() - 1)])
            .collect();
        println!("{line}");
    }
}
