"""Rewrites the pointer operations that logical SPIR-V forbids, in a module that rust-gpu has merged and inlined.

A pointer that is not an access chain into a variable becomes a 32-bit address. A points-to analysis finds what each
address can refer to, and each load or store through it becomes an access chain into one of those variables.
"""
