"""The gateway to MCP servers. Only `connection` and `transports` import the SDK."""
