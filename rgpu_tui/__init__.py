"""The two front ends of rgpu-tui: the command line and the terminal app."""
