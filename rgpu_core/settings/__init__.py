"""The settings schema, the resolution of a crate's settings into variants, and variant editing."""
