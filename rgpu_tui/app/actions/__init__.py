"""User actions: each prompts if necessary, calls the core in a thread, and stores the result in the state."""
