"""Runs compute modules on a Vulkan device and compares their output."""
