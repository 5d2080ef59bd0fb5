"""Replaces the function bodies in `core` that rust-gpu cannot compile, in a cached copy of its sources."""
