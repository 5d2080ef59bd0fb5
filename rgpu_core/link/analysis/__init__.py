"""Read-only analyses shared by the passes, the polyfills, the repairs and capability inference."""
