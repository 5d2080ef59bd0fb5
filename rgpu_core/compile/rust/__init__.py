"""Compiles shader crates with rust-gpu: the cargo and rustc invocations, their diagnostics and their caches."""
