"""Normal forms for comparing names that users type."""


def normalize_name(name: str) -> str:
    """Ignore letter case, and treat `_` as `-`."""
    return name.strip().casefold().replace("_", "-")


def normalize_compound_name(name: str) -> str:
    """Normalize `name` and remove its word separators, so that `name-variables` equals `NameVariables`."""
    return normalize_name(name).replace("-", "")
