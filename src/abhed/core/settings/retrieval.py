"""Settings for the `search` tool and its index."""

from typing import Annotated, Literal

from msgspec import Meta

from abhed.core.settings.section import Count, Positive, Section

Tiers = Annotated[tuple[Literal[0, 1, 2], ...], Meta(min_length=1)]


class Routes(Section, frozen=True):
    """For each shape of query, the tiers to try in order."""

    identifier: Tiers = (0, 1, 2)
    """Such as `parse_header`."""
    structure: Tiers = (1, 0, 2)
    """Such as `callers of parse_header`."""
    language: Tiers = (2, 0)
    """Such as `where are expired sessions removed`."""


class RetrievalSettings(Section, frozen=True):
    embedding: str | None = None
    """An embedding model, as `PROVIDER:MODEL` or a folder. Without one, BM25 works alone."""
    rerank: str | None = None
    """A cross-encoder, as `PROVIDER:MODEL` or a folder."""
    rerank_share: Annotated[float, Meta(gt=0, le=1)] = 0.25
    """The reranker's say in the order. One that was trained on prose misjudges code."""
    threads: Count = 1
    """Threads for an ONNX model in a folder."""
    folders: tuple[str, ...] = ()
    """More folders to search, such as runbooks. They are mounted read-only."""
    routes: Routes = Routes()
    wait: Positive = 120
    """Seconds that a search waits for the index before tier 0 answers in its place."""
    map_tokens: Count = 1500
    """The size of the repo map."""
    scip: str = "index.scip"
    """A SCIP index in the workspace, used if it exists."""
    language_servers: dict[str, tuple[str, ...]] = {}
    """A command for each language, in place of the usual ones. An empty list means none."""
    diagnostics: bool = True
    """Tell the model of the errors that its edit caused, where a language server finds them."""
    opensearch: str | None = None
    """An OpenSearch server's address, to hold the BM25 index."""
    opensearch_auth_env: str | None = None
    """The variable that holds its `USER:PASSWORD`."""
    opensearch_ca_file: str | None = None
    """PEM certificates to trust for it."""
    postgres: str | None = None
    """A connection string for a Postgres with pgvector, to hold the vectors."""
