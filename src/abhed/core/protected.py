"""Names that steer an agent, or that programs outside the sandbox later run. At any depth."""

PROTECTED = frozenset(
    {
        *(".git", ".husky", ".envrc", ".vscode"),
        *("ABHED.md", "AGENTS.md", "CLAUDE.md", ".abhed", ".mcp.json"),
    }
)
