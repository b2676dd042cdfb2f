"""Bridges to editors. Each only translates between a protocol and the session API."""
