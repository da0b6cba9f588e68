"""Embeds a query and a list of tools for a single search, as a command needs it."""

import asyncio
from collections.abc import Sequence

import numpy as np

from bundlegate.catalog.search.embeddings import (
    BATCH_SECONDS,
    BATCH_TEXTS,
    EmbeddingError,
    EmbeddingsClient,
    require_dimensions,
    too_slow,
)
from bundlegate.catalog.search.fusion import QueryVectors, packed
from bundlegate.catalog.search.texts import Document, summary_of
from bundlegate.catalog.search.words import MAX_QUERY_LENGTH
from bundlegate.net.egress import Egress
from bundlegate_contract.config_schema import Embeddings


async def meaning_of(query: str, documents: Sequence[Document], settings: Embeddings) -> QueryVectors:
    """Raises EmbeddingError."""
    client, texts = EmbeddingsClient(settings, Egress.of(settings, "embeddings")), list(map(summary_of, documents))
    seconds = settings.timeout_millis / 1000
    try:
        wanted = await asyncio.wait_for(client.embed([query[:MAX_QUERY_LENGTH]]), seconds)
        batches, seconds = [wanted[:0]], max(seconds, BATCH_SECONDS)
        for start in range(0, len(texts), BATCH_TEXTS):
            vectors = await asyncio.wait_for(client.embed_tools(texts[start : start + BATCH_TEXTS]), seconds)
            require_dimensions(vectors, wanted.shape[1])
            batches.append(vectors)
    except TimeoutError:
        raise EmbeddingError(too_slow(seconds)) from None
    finally:
        await client.close()
    return QueryVectors(wanted[0], packed(np.concatenate(batches)), np.arange(len(texts)))
