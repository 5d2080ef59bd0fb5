"""The markers that a polyfill leaves in a module for reflection and size analysis."""

# The OpName of a buffer struct that was repacked as 32-bit words. Its bound size must be a multiple of 4 bytes.
PACKED_STRUCT_NAME = "rgpu_packed_words"


def get_polyfill_file_name(width: int) -> str:
    """Return the file name in the OpLine that precedes polyfill code, in a module with line information."""
    return "<repacked buffer>" if width == 32 else f"<polyfill int{width}>"
