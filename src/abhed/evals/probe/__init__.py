"""The conformance suite that fills in a profile."""
