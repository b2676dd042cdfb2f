"""Measures models: what they and their servers can do."""
