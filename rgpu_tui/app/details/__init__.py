"""Functions that convert core results into the content of the details view."""
