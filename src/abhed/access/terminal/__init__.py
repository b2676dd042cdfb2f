"""The interactive agent: an inline screen on top of the SDK."""
