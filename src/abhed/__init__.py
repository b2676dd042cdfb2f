"""A sandboxed, auditable coding agent for open models."""
