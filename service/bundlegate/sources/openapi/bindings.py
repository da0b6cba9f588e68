"""All that a call needs to know of an operation. It holds nothing of the document."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Raw, Struct

from bundlegate.sources.expected import Expected
from bundlegate.sources.openapi.routes import Routes, Template

METHOD_OVERRIDE = "_method"
"""Spring, Rails and Laravel take a request's method from a field of this name."""


class Field(Struct, frozen=True, gc=False):
    """A parameter, or a property of a form."""

    argument: str
    name: str
    place: str
    """path, query, querystring, header, cookie or formData."""
    style: str = "form"
    explode: bool = True
    delimiters: tuple[str, ...] = (",",)
    """Between the items of a list that is not exploded, then between those of the lists in it."""
    media_type: str = ""
    """Given in place of a style."""
    keeps_reserved: bool = False
    refuses_slash: bool = False
    is_file: bool = False
    whole: frozenset[str] = frozenset()
    """The members that are integers. The empty name stands for the value itself, or its items."""
    taken: frozenset[str] = frozenset()
    """The names of the fields beside it, which a member of this one must not be sent under."""
    declared: frozenset[str] = frozenset()
    """The members that may, since the document has them."""
    members: Mapping[str, "Field"] = {}
    """For a parameter that is the whole query and is written as a form, the form's fields by name."""
    plain_prefix: str | None = None
    """If a string or an integer needs nothing but percent-encoding here, this is what precedes it, such as `q=`."""


class Body(Struct, frozen=True, gc=False):
    kind: Literal["json", "lines", "form", "multipart", "text", "bytes"]
    media_type: str
    is_required: bool
    is_flat: bool
    """Its members are arguments. Otherwise it is the argument `body`."""
    fields: Mapping[str, Field] = {}
    """Of a form, by name."""
    media_type_of_list: str = ""
    """Where a list goes as a JSON Patch, and any other value as a merge patch."""


class Binding(Struct, frozen=True, gc=False):
    method: str
    origin: str
    template: Template
    routes: Routes | None
    """The paths of the service's other operations. It is None if no argument can change this one's path."""
    has_rival: bool
    """Whether even values that need no percent-encoding might lead to another operation."""
    parameters: tuple[Field, ...]
    body: Body | None
    fixed: Mapping[str, Raw]
    """Arguments that the configuration gives."""
    withheld: frozenset[str]
    """Those, and the others that a caller may not give."""
    guarded: frozenset[str]
    """What no name that a caller chooses may be read as, in a query, a cookie or a form."""
    credentials: tuple[str, ...]
    """The fixed values that a security scheme asks for."""
    accept: str
    expected: Expected
    sends_arguments_as_they_are: bool
    """Whether the arguments' own text is the body, because all of them are members of a JSON object in UTF-8."""
