"""The JSON documents of the command line, and their conversions from the internal types.

A field's JSON name is a compatibility guarantee. If an internal attribute is renamed, rename the document's field too
and keep the released name with `field(name=...)`. Reflection and size types are embedded directly, because the
Python API already guarantees their field names.
"""
