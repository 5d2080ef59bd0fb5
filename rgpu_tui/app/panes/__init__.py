"""The panes of the main screen. Each displays a part of the state and binds the keys for it."""
