"""The sandbox, and the one door to the workspace."""
