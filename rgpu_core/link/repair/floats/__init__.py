"""Gives float operations the results that Rust defines. docs/floats.md describes them."""
