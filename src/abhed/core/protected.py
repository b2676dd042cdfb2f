"""Names that steer an agent, or that programs outside the sandbox later run. At any depth."""

PROTECTED = frozenset(
    {
        *(".git", ".husky", ".envrc", ".vscode"),
        *("ABHED.md", "AGENTS.md", "CLAUDE.md", ".abhed", ".mcp.json"),
    }
)

INSTALLED = frozenset({"node_modules", "site-packages"})
"""Installed packages ship such names, and installers must be able to replace them."""
