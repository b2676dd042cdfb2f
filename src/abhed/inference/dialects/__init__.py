"""The markup in which model families write reasoning and tool calls as text."""
