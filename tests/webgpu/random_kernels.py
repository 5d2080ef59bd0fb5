"""Generates kernels that mix barriers with panics, returns, loops and branches, both uniform and non-uniform."""

import random

MAX_DEPTH = 3
UNIFORM_VALUES = ("input[0]", "input[3]", "total")
DIVERGENT_VALUES = ("(lane as u32)", "value", "input[id]")
SIMPLE_STATEMENTS = (
    "value = value.wrapping_mul(31) ^ input[id + {number}];",
    "value ^= input[value as usize % 110];",
    "total += input[{number}] % 5;",
    "value ^= count_steps(input[id]);",
    "output[id] = value;",
    "output[id] ^= {number};",
    "tile[lane] = value; value ^= tile[lane] >> 1;",
    "assert!(value % 23 != {number});",
    "if {condition} {{ return; }}",
)


def generate_kernel(seed):
    generator = random.Random(seed)

    def generate_block(depth, *, is_uniform, in_loop):
        return " ".join(generate_statement(depth, is_uniform, in_loop) for _ in range(generator.randint(1, 3)))

    def generate_statement(depth, is_uniform, in_loop):
        has_uniform_value, number = generator.random() < 0.5, generator.randrange(2, 9)
        value = generator.choice(UNIFORM_VALUES if has_uniform_value else DIVERGENT_VALUES)
        condition, context = f"{value} % {number} == 1", {"is_uniform": is_uniform and has_uniform_value}
        match generator.randrange(0 if depth < MAX_DEPTH else 3, 10):
            case 0:
                first_block, second_block = (generate_block(depth + 1, in_loop=in_loop, **context) for _ in range(2))
                return f"if {condition} {{ {first_block} }} else {{ {second_block} }}"
            case 1:
                return f"for _ in 0..{value} % 3 + 1 {{ {generate_block(depth + 1, in_loop=True, **context)} }}"
            case 2:
                arm = generate_block(depth + 1, in_loop=in_loop, **context)
                return f"match {value} % 5 {{ 1 => {{ {arm} }} 3 => {{ assert!(lane % 4 != 0) }} _ => value ^= 1 }}"
            case 3 if in_loop:
                return f"if {condition} {{ {generator.choice(('break', 'continue'))}; }}"
            # A few barriers are in divergent control flow, so that some kernels must be rejected.
            case 4 | 5 if is_uniform or generator.random() < 0.1:
                return "barrier();"
        return generator.choice(SIMPLE_STATEMENTS).format(number=number, condition=condition)

    first_block, second_block = (generate_block(0, is_uniform=True, in_loop=False) for _ in range(2))
    return (
        "let (mut value, mut total) = (id as u32, 1u32); "
        f"{first_block} barrier(); {second_block} output[id] = value ^ total;"
    )
