"""Maps a place in a translated manifest back to its source document, so that findings point at what a team wrote."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from bundlegate.core.findings import Finding, quotable_pointer


class Origin(Struct, frozen=True, gc=False):
    pointer: str
    schemas: Mapping[str, str] = {}
    """This maps a pointer within the tool to the pointer, in the document, of the schema that was copied there."""

    def of(self, in_manifest: str, follow: Callable[[str, Sequence[str]], str] | None = None) -> str:
        """Returns the document's pointer for a pointer into the manifest. `follow` descends further into a schema."""
        steps = in_manifest.split("/")[3:]
        for length in (3, 1):
            if start := self.schemas.get("/".join(["", *steps[:length]])):
                return follow(start, steps[length:]) if follow else start
        return self.pointer


def at_origin(
    found: Finding, origins: Mapping[str, Origin], follow: Callable[[str, Sequence[str]], str] | None = None
) -> Finding:
    origin = origins.get(found.tool or "")
    return found.model_copy(update={"pointer": quotable_pointer(origin.of(found.pointer, follow))}) if origin else found
