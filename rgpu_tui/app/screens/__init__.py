"""Modal screens: pickers, reports and dialogs. They are imported on first use, after the first paint."""
