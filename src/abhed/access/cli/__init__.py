"""The `abhed` command."""
