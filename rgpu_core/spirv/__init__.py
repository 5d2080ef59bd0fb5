"""SPIR-V parsing, analysis and serialization, based on tables generated from the Khronos grammar."""
