"""Registers, instructions and occupancy of entry points, as the compilers of Vulkan drivers report them."""
