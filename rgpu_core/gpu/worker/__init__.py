"""The child process that loads the Vulkan driver. It requires only Python 3.12 and its standard library."""
