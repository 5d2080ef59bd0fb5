"""Resolves a crate's spirv-std to a compiler, and installs that compiler and the tools that later stages run."""
