"""Build output for the host: modules, manifests and Rust bindings."""
