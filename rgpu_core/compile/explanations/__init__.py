"""Restates the errors for code that cannot run on a GPU in Rust's terms, with a rewrite. See docs/errors.md."""
