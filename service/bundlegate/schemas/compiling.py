"""Turns a schema into a validator whose work has a limit.

jsonschema-rs gives the verdict wherever it is sure to stay within the limit. Otherwise a metered evaluation does, and
that one also names the faults.
"""

import copy
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from bundlegate.core.jsontext import depth, encode
from bundlegate.schemas import native
from bundlegate.schemas.evaluation import Evaluation
from bundlegate.schemas.faults import TOO_COSTLY, Fault
from bundlegate.schemas.linking import Linker
from bundlegate.schemas.mending import Mender
from bundlegate.schemas.meter import LEAST_ALLOWANCE, Meter, TooCostlyError, allowance_for, with_stack_room
from bundlegate.schemas.references import ReferenceGraph
from bundlegate.schemas.rules import ALWAYS, Rule
from bundlegate.schemas.spelling import Misspellings, is_plainly_declared
from bundlegate.schemas.walking import Schema

DEFAULT_DIALECT = "https://json-schema.org/draft/2020-12/schema"
MAX_FAULTS_SHOWN = 50
_DIALECTS = {uri.partition(":")[2]: uri for uri in native.VALIDATORS}
# The rules of most tools are never needed, so they wait for the first call, unless that would hold it up.
_MAX_LAZY_SUBSCHEMAS = 60
_MAX_LAZY_BYTES = 16 * 1024
_MAY_FAIL_TO_LINK = re.compile(rb'"(?:\$(?:id|anchor|dynamic|recursive)|patternProperties")')
_QUICK_ALLOWANCE = LEAST_ALLOWANCE // 8
# Room on the stack costs more than this much text can lose without it.
_SHALLOW_BYTES = 1024
_MINDS_WHOLE_NUMBERS = re.compile(rb'"integer"|imum"')
_READ_NO_NUMBERS = frozenset(["pattern", "format"])
_decode = msgspec.json.Decoder(float_hook=Decimal).decode


def dialect_of(schema: Schema, inherited: str = DEFAULT_DIALECT) -> str | None:
    declared = schema.get("$schema", inherited)
    return _DIALECTS.get(declared.removesuffix("#").partition(":")[2]) if isinstance(declared, str) else None


class Manner(NamedTuple):
    drops_nulls: bool = False
    reads_strings: bool = False
    checks_spelling: bool = False
    patience: int = 1
    """Multiplies the work that is allowed."""


_EXACTLY = Manner()


@dataclass(frozen=True, slots=True, weakref_slot=True)
class _Linked:
    root: Rule
    price_per_unit: int
    recursive: bool


# The operations of a REST service share schemas, and most of a bundle's outlast a refresh.
_in_use: WeakValueDictionary[tuple[bytes, bool], _Linked] = WeakValueDictionary()


class Validator:
    def __init__(self, schema: Schema, *, assert_formats: bool = False, graph: ReferenceGraph | None = None) -> None:
        self._text = text = encode(schema)
        self._dialect, self._assert_formats = dialect_of(schema) or DEFAULT_DIALECT, assert_formats
        self._replaced = native.replaced_keywords(text, assert_formats=assert_formats)
        is_valid = self._compiled(schema)  # which raises for a faulty schema
        is_large = len(text) > _MAX_LAZY_BYTES or text.count(b"{") > _MAX_LAZY_SUBSCHEMAS
        if is_large or (graph and graph.recursive) or _MAY_FAIL_TO_LINK.search(text):
            self._linked, self._is_valid = self._link(graph), is_valid

    @cached_property
    def _is_valid(self) -> Callable[[Any], bool]:
        """Compiled again for the first call: it is most of a tool's memory, and most tools are never called."""
        return self._compiled(_decode(self._text))

    def _compiled(self, schema: Schema) -> Callable[[Any], bool]:
        if b'"$ref"' in self._text:
            native.escape_references(schema := copy.deepcopy(schema))
        return native.compile_native(schema, self._dialect, self._replaced).is_valid

    @cached_property
    def _linked(self) -> _Linked:
        return self._link(None)

    def _link(self, graph: ReferenceGraph | None) -> _Linked:
        if known := _in_use.get(key := (self._text, self._assert_formats)):
            return known
        graph = graph or ReferenceGraph(_decode(self._text), self._dialect)
        linker = Linker(graph, assert_formats=self._assert_formats)
        price = native.price_per_unit(graph, linker.used(), self._replaced)
        return _in_use.setdefault(key, _Linked(linker.root, price, graph.recursive))

    def is_valid(self, value: Any) -> bool:
        """False also where the verdict would cost too much."""
        return not self.judge(value)[0]

    def judge(self, value: Any, manner: Manner = _EXACTLY, shared: Meter | None = None) -> tuple[list[Fault], Any]:
        """The first faults, and the value that they are of: the same object, or a mended copy.

        With `shared`, the value has no allowance of its own.
        """
        text = encode(value)
        # A value that is not plainly valid is judged again, so the first look must be cheap.
        if (
            shared is None
            and self._is_cheap(value, native.units(text), _QUICK_ALLOWANCE)
            and self._is_plain(value, manner)
        ):
            return [], value
        judge = self._judge_metered if len(text) <= _SHALLOW_BYTES else self._judge_with_stack_room
        return judge(value, text, manner, shared or Meter(allowance_for(len(text)) * manner.patience))

    def takes_floats(self, units: int, size: int, manner: Manner) -> bool:
        """Whether `accepts_floats` may be asked about a value of this extent."""
        allowance = allowance_for(size) * manner.patience
        return _READ_NO_NUMBERS.issuperset(self._replaced) and self._linked.price_per_unit * units <= allowance / 2

    @cached_property
    def minds_whole_numbers(self) -> bool:
        """Whether a fraction's verdict can change when it is rounded to a whole number."""
        return _MINDS_WHOLE_NUMBERS.search(self._text) is not None

    def accepts_floats(self, value: Any, levels: int, manner: Manner) -> bool:
        """Of a value whose fractions are floats. False means that only `judge` can tell."""
        return not (self._linked.recursive and levels > native.RECURSION_DEPTH) and self._is_plain(value, manner)

    def judges_each_item_alone(self, path: tuple[str, ...]) -> bool:
        """Whether a value is valid if it is so with each part of the array at this path in place of the whole."""
        rule = self._linked.root
        for name in (*path, None):
            rule = rule.same_as or rule
            is_sole = rule.sole_rule_for(list if name is None else dict) is rule and not rule.unevaluated
            if not is_sole or rule.forbidden or any(check.keyword != "type" for check in rule.checks):
                return False
            rule = rule.properties.get(name or "") or rule.additional or ALWAYS
        return True

    def _is_plain(self, value: Any, manner: Manner) -> bool:
        return self._is_valid(value) and (not manner.checks_spelling or is_plainly_declared(self._linked.root, value))

    def _is_cheap(self, value: Any, units: int, allowance: float) -> bool:
        linked = self._linked
        return linked.price_per_unit * units <= allowance and not (
            linked.recursive and depth(value) > native.RECURSION_DEPTH
        )

    @with_stack_room
    def _judge_with_stack_room(self, value: Any, text: bytes, manner: Manner, meter: Meter) -> tuple[list[Fault], Any]:
        return self._judge_metered(value, text, manner, meter)

    def _judge_metered(self, value: Any, text: bytes, manner: Manner, meter: Meter) -> tuple[list[Fault], Any]:
        linked = self._linked
        try:
            faults = self._faults(value, text, meter, 1 if manner.drops_nulls else MAX_FAULTS_SHOWN + 1)
            if faults and manner.drops_nulls:
                value = Mender(meter, reads_strings=manner.reads_strings).mended(linked.root, value)
                faults = self._faults(value, encode(value), meter, MAX_FAULTS_SHOWN + 1)
        except (TooCostlyError, RecursionError):
            return [TOO_COSTLY], value
        if manner.checks_spelling and len(faults) <= MAX_FAULTS_SHOWN and not is_plainly_declared(linked.root, value):
            faults = self._with_misspellings(faults, value, meter)
        return faults, value

    def _with_misspellings(self, faults: list[Fault], value: Any, meter: Meter) -> list[Fault]:
        """Also beside other faults, of which a misspelt name is often the cause."""
        try:
            misspelt = list(
                itertools.islice(Misspellings(meter).within(self._linked.root, value), MAX_FAULTS_SHOWN + 1)
            )
        except (TooCostlyError, RecursionError):
            return faults or [TOO_COSTLY]
        named = {(fault.path, fault.keyword) for fault in misspelt}
        others = [fault for fault in faults if (fault.path, fault.keyword) not in named]
        return [*others, *misspelt][: MAX_FAULTS_SHOWN + 1]

    def _faults(self, value: Any, text: bytes, meter: Meter, limit: int) -> list[Fault]:
        linked = self._linked
        # Half is kept for naming the faults.
        if is_cheap := self._is_cheap(value, units := native.units(text), meter.left / 2):
            meter.spend(linked.price_per_unit * units)
            if self._is_valid(value):
                return []
        return Evaluation(meter, suggests=True).faults(linked.root, value, limit, known_invalid=is_cheap)


def validator_for(schema: Schema, *, assert_formats: bool = False) -> Validator:
    """For a schema that is known to be sound. `admit_schema` takes any."""
    return Validator(schema, assert_formats=assert_formats)
