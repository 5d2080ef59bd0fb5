"""The `rgpu-tui` command."""
