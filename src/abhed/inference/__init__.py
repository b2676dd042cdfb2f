"""The one call site for models."""
