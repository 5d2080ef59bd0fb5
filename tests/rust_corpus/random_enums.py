"""Generates snippets that move enums with overlapping fields through memory, and hash what they read back."""

import random

# A type, an expression of that type, and a `u32` expression of a value `{0}` of it. `{1}` is a small number.
_FIELDS = (
    ("u8", "(big >> {1}) as u8", "{0} as u32"),
    ("i16", "(big >> {1}) as i16", "{0} as u32"),
    ("u32", "big ^ {1}", "{0}"),
    ("u64", "big as u64 * (0x1_0000_0003 + {1})", "({0} >> 29) as u32 ^ {0} as u32"),
    ("f32", "(a + {1}) as f32", "{0}.to_bits()"),
    ("Vec3", "Vec3::new(x, y, {1}.0)", "{0}.x.to_bits() ^ {0}.y.to_bits() >> 1 ^ {0}.z as u32"),
    ("[u32; 3]", "[a, b + {1}, big]", "sum_values(&{0}[n % 3..])"),
    ("(u8, u32)", "(b as u8, a + {1})", "{0}.0 as u32 * 100 + {0}.1"),
    ("Option<u32>", "(a + {1}).checked_sub(b)", "{0}.unwrap_or(999)"),
)
# A type and an expression of that type.
_WORD_FIELDS = (("u32", "a"), ("u32", "b"), ("f32", "x"), ("UVec2", "UVec2::new(a, b)"), ("[u32; 2]", "[b, a]"))
# Each evaluates to the enum, given `create(kind)`.
_TRANSPORTS = (
    "create(n)",
    "{ let items = [create(n), create(3 - n)]; items[a as usize % 2] }",
    "(b > 9).then(|| create(n)).unwrap_or(create(0))",
    "{ let mut items = [create(n), create(1), create(2)]; items.swap(0, n % 3); *items.iter().last().unwrap() }",
    "{ let (mut p, mut r) = (create(n), create(1)); core::mem::swap(&mut p, &mut r); *if a > b { &p } else { &r } }",
)


def generate_enum_snippets(seed, count):
    generator = random.Random(seed)
    return {f"enum_{seed}_{index}": _generate_snippet(generator) for index in range(count)}


def _generate_snippet(generator):
    declarations, constructors, readers = [], [], []
    for variant in range(generator.randint(2, 4)):
        fields = generator.choices(_FIELDS, k=generator.randint(0, 3))
        values = (value.format("", generator.randrange(20)) for _, value, _ in fields)
        names = [f"f{index}" for index in range(len(fields))]
        terms = (
            f"({reader.format(name)}) * {7 + 6 * index}"
            for index, (name, (_, _, reader)) in enumerate(zip(names, fields, strict=True))
        )
        declarations.append(f"V{variant}({', '.join(type_name for type_name, _, _ in fields)})")
        constructors.append(f"{variant or '_'} => E::V{variant}({', '.join(values)})")
        readers.append(f"E::V{variant}({', '.join(names)}) => {' + '.join([f'{variant}u32', *terms])}")
    return (
        f"#[derive(Clone, Copy)] enum E {{ {', '.join(declarations)} }} "
        f"let create = |kind: usize| match kind {{ {', '.join(reversed(constructors))} }}; "
        f"let value = {generator.choice(_TRANSPORTS)}; match value {{ {', '.join(readers)} }}"
    )


def generate_array_payload_snippets(seed, count):
    generator = random.Random(seed)
    return {f"array_payload_{seed}_{index}": _generate_array_snippet(generator) for index in range(count)}


def _generate_array_snippet(generator):
    """Store to and load from an array in place, at constant and variable indices. It overlaps variant `A`."""
    fields, length = generator.choices(_WORD_FIELDS, k=generator.randint(2, 3)), generator.randint(2, 6)
    stored, *loaded = generator.choices([*range(length), f"n % {length}", f"a as usize % {length}"], k=5)
    types, values = map(", ".join, zip(*fields, strict=True))
    return (
        f"#[derive(Clone, Copy)] #[repr(u32)] enum E {{ A({types}), G([u32; {length}]) }} "
        f"let mut value = if b < 9 {{ E::A({values}) }} "
        f"else {{ E::G([{', '.join(f'big ^ {index}' for index in range(length))}]) }}; "
        f"if let E::G(items) = &mut value {{ items[{stored}] = a; }} "
        f"match &value {{ E::G(items) => [{', '.join(f'items[{index}]' for index in loaded)}], _ => [0; 4] }}"
    )
