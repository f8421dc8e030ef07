"""The built-in model and its weights."""
