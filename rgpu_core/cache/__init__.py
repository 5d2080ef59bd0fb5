"""The per-user cache: its store and its garbage collector."""
