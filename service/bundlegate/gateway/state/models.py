"""Turns the contract's models into the store's values, and back."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from bundlegate.gateway.state.store import BATCH, Entry, Store, UnreadableError

Model = TypeVar("Model", bound=BaseModel)


def encoded(model: BaseModel) -> bytes:
    return model.model_dump_json(by_alias=True, exclude_unset=True, exclude_defaults=True).encode()


def decoded(model: type[Model], entry: Entry) -> Model:
    try:
        return model.model_validate_json(entry.value)
    except ValidationError:
        raise UnreadableError("holds a value in a format that this release does not know") from None


async def all_decoded(model: type[Model], store: Store, collection: str) -> AsyncIterator[tuple[str, Entry, Model]]:
    """Yields each readable value with its key and its entry, and lets other requests run. Raises StoreError."""
    for count, (key, entry) in enumerate((await store.items(collection)).items(), 1):
        try:
            yield key, entry, decoded(model, entry)
        except UnreadableError:
            continue
        if count % BATCH == 0:
            await asyncio.sleep(0)
