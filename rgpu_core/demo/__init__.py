"""Generated workspaces: the demo and the templates of `new`."""
