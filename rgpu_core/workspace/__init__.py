"""The workspace scan: manifests, cfg evaluation, source parsing and crate roles, without cargo or network access."""
