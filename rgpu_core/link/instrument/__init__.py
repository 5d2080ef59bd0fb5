"""Replaces `DebugPrintf` instructions with writes to a storage buffer, and decodes that buffer."""

from typing import Final

PRINTF_INSTRUCTION_SET = "NonSemantic.DebugPrintf"
# With this strategy, rust-gpu emits each panic as a `DebugPrintf` that has the message and the inlined calls.
RECORDING_PANIC_STRATEGY: Final = "debug-printf+backtrace"
