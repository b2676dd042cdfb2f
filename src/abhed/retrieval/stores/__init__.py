"""Where tier 2 keeps its words and its vectors: on this machine, or on a server."""
