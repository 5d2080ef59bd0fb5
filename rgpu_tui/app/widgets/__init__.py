"""Generic widgets that do not depend on the app's state."""
