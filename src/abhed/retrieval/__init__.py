"""Search in three tiers: text and language servers, symbols, then BM25 and vectors."""
