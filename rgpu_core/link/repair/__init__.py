"""Repairs the operations that rust-gpu miscompiles. docs/upstream-faults.md describes them."""
