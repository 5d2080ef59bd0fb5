"""Lowers 8-, 16- and 64-bit integers to 32-bit integers. A module that cannot be lowered exactly is rejected."""
