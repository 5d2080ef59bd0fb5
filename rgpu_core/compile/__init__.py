"""The compile stage: from Rust crates and rule sources to base modules. `driver` is the entry point."""
