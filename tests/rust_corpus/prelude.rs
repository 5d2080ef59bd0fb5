// The items that the snippets use. This file is compiled for the GPU and for the CPU.
use core::cmp::Ordering;

pub trait Output {
    /// Returns four result words, then 1 if they are floats.
    fn encode(self) -> [u32; 5];
}

macro_rules! impl_output {
    ($($type:ty: |$value:ident| $words:expr;)*) => {
        $(impl Output for $type { fn encode(self) -> [u32; 5] { let $value = self; $words } })*
    };
}

impl_output! {
    u32: |value| [value, 0, 0, 0, 0];
    i32: |value| (value as u32).encode();
    usize: |value| (value as u32).encode();
    bool: |value| (value as u32).encode();
    u64: |value| [value as u32, (value >> 32) as u32, 0, 0, 0];
    (u32, u32): |value| [value.0, value.1, 0, 0, 0];
    [u32; 4]: |value| [value[0], value[1], value[2], value[3], 0];
    Option<u32>: |value| match value { Some(inner) => [inner, 1, 0, 0, 0], None => [0, 2, 0, 0, 0] };
    f32: |value| Vec4::new(value, 0.0, 0.0, 0.0).encode();
    Vec2: |value| Vec4::new(value.x, value.y, 0.0, 0.0).encode();
    Vec3: |value| value.extend(0.0).encode();
    Vec4: |value| [value.x.to_bits(), value.y.to_bits(), value.z.to_bits(), value.w.to_bits(), 1];
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cell2 { row: u32, column: u32 }

struct Countdown(u32);

impl Iterator for Countdown {
    type Item = u32;
    fn next(&mut self) -> Option<u32> {
        if self.0 == 0 { None } else { self.0 -= 1; Some(self.0) }
    }
}

#[derive(Clone, Copy)]
struct Hit { distance: f32, normal: Vec3 }

fn find_hit(normal: Vec3, distance: f32) -> Option<Hit> {
    if distance > 0.0 { Some(Hit { distance, normal }) } else { None }
}

struct Face { distance: f32, index: u32, is_front: bool }

fn find_face(index: u32, distance: f32) -> Option<Face> {
    if distance > 0.0 { Some(Face { distance, index, is_front: index % 2 == 0 }) } else { None }
}

#[derive(Clone, Copy, PartialEq)]
enum Axis { X, Y, Z }

fn select_axis(index: u32) -> Option<Axis> {
    match index { 0 => Some(Axis::X), 1 => Some(Axis::Y), 2 => Some(Axis::Z), _ => None }
}

fn divide(dividend: u32, divisor: u32) -> Result<u32, Axis> {
    if divisor == 0 { Err(Axis::Y) } else { Ok(dividend / divisor) }
}

enum Shape { Circle(f32), Rectangle { width: f32, height: f32 }, Empty }

trait Area { fn compute_area(&self) -> f32; }

impl Area for Shape {
    fn compute_area(&self) -> f32 {
        match self {
            Shape::Circle(radius) => core::f32::consts::PI * radius * radius,
            Shape::Rectangle { width, height } => width * height,
            Shape::Empty => 0.0,
        }
    }
}

fn create_shape(kind: usize, width: f32, height: f32) -> Shape {
    match kind { 0 => Shape::Circle(width), 1 => Shape::Empty, _ => Shape::Rectangle { width, height } }
}

enum Light { Indexed(u32), Point(Vec3, f32), Off }

fn create_light(kind: usize, position: Vec3, index: u32) -> Light {
    match kind { 0 => Light::Off, 1 => Light::Indexed(index), _ => Light::Point(position, 2.0) }
}

struct Stack { items: [u32; 4], length: usize }

impl Stack {
    fn push(&mut self, item: u32) {
        self.items[self.length] = item;
        self.length += 1;
    }
}

fn sum_values(values: &[u32]) -> u32 {
    let mut total = 0;
    for index in 0..values.len() {
        total += values[index];
    }
    total
}
