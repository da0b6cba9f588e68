"""A schema in the form in which it is evaluated."""

from functools import cached_property
from typing import Any

from bundlegate.schemas import patterns
from bundlegate.schemas.checks import EVERYTHING, Check, type_names
from bundlegate.schemas.meter import Meter
from bundlegate.schemas.walking import Schema


class Rule:
    """A subschema. The defaults are the class's, so that a rule holds only what its schema says."""

    checks: tuple[Check, ...] = ()
    nested_kinds: frozenset[type] = frozenset()
    """The types of value for which `checks` is not the whole rule."""
    price: float = 0
    same_as: "Rule | None" = None

    all_of: tuple["Rule", ...] = ()
    choices: tuple["Choice", ...] = ()
    forbidden: "Rule | None" = None
    condition: "tuple[Rule, Rule, Rule] | None" = None
    dependent: tuple[tuple[str, "Rule"], ...] = ()

    required: tuple[str, ...] = ()
    properties: dict[str, "Rule"] = {}  # noqa: RUF012 - never changed in place
    patterned: tuple[tuple[patterns.Pattern, "Rule"], ...] = ()
    additional: "Rule | None" = None
    names: "Rule | None" = None
    unevaluated: dict[type, "Rule"] = {}  # noqa: RUF012 - never changed in place

    leading: tuple["Rule", ...] = ()
    items: "Rule | None" = None
    contains: "tuple[Rule, Any, Any] | None" = None

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def declaring(self, name: str, meter: Meter) -> "tuple[Rule, ...]":
        """The rules that `properties` and `patternProperties` have for a member."""
        named = (self.properties[name],) if name in self.properties else ()
        if not self.patterned:
            return named
        meter.spend(500)
        return (*named, *(rule for pattern, rule in self.patterned if pattern.search(name, meter)))

    def certain(self) -> list["Rule"]:
        """This rule and those that always apply with it."""
        found = [self]
        seen = {self}
        for rule in found:
            found += [other for other in dict.fromkeys(rule.all_of) if other not in seen]
            seen.update(rule.all_of)
        return found

    def alternatives(self) -> list["Rule"]:
        """Those that apply to the same value, or do not, depending on it."""
        branches = [branch for choice in self.choices for branch in choice.branches]
        return [*branches, *(self.condition or ())[1:], *(rule for _, rule in self.dependent)]

    def sole_rule_for(self, kind: type) -> "Rule | None":
        """The one rule whose `properties` or `items` say all about the members of such a value, if there is one."""
        rule = self.same_as or self
        if rule.all_of or rule.condition or rule.dependent or rule.patterned or rule.leading or rule.contains:
            return None
        if not rule.choices:
            return None if list in rule.unevaluated else rule
        # The usual way to say "or null".
        is_bare = len(rule.choices) == 1 and not (rule.properties or rule.required or rule.items or rule.unevaluated)
        branches = rule.choices[0].by_kind[kind] if is_bare and rule.additional is None else ()
        return branches[0].sole_rule_for(kind) if len(branches) == 1 else None

    @property
    def may_nest(self) -> bool:
        """Whether it may say anything about the members of a value."""
        return bool(self.nested_kinds)

    @property
    def names_members(self) -> bool:
        """Whether a member of an object, or something inside one, could be a misspelling."""
        return bool(
            self.properties or self.required or self.unevaluated or (self.additional and self.additional.may_nest)
        )

    @cached_property
    def flat_names(self) -> frozenset[str]:
        """The properties of which it is sure that nothing is said about their members."""
        names = (name for name, rule in self.properties.items() if not rule.may_nest)
        return frozenset(names if self.sole_rule_for(dict) is self else ())

    def names_type(self, name: str, meter: Meter) -> bool:
        """Whether this is a `type` of the rule, of a part of it or of an alternative."""
        found, seen = [self], {self}
        for rule in found:
            linked = [*rule.all_of, *rule.alternatives()]
            meter.spend(1500 + 150 * len(linked))
            if name in type_names(rule.schema.get("type", [])):
                return True
            found += [other for other in dict.fromkeys(linked) if other not in seen]
            seen.update(linked)
        return False


ALWAYS, NEVER = Rule({}), Rule({})
NEVER.checks = (Check("falseSchema", EVERYTHING, lambda *_: False, "is not allowed"),)


class Choice:
    def __init__(self, keyword: str, branches: tuple[Rule, ...]) -> None:
        self.keyword, self.branches = keyword, branches
        self.by_kind: dict[type, tuple[Rule, ...]] = {}
        self.tag: str | None = None
        """A property for which each branch allows its own few strings."""
        self.by_tag: dict[str, list[Rule]] = {}

    def index(self) -> None:
        wholes = {branch: branch.certain() for branch in self.branches}
        refused = {branch: _refused_kinds(rules) for branch, rules in wholes.items()}
        self.by_kind = {kind: tuple(b for b in self.branches if kind not in refused[b]) for kind in EVERYTHING}
        tags = [(branch, _tags(wholes[branch])) for branch in self.by_kind[dict]]
        if len(tags) > 1:
            shared = [name for name in tags[0][1] if all(name in found for _, found in tags)]
            self.tag = max(shared, key=lambda name: len({found[name] for _, found in tags}), default=None)
        for branch, found in tags if self.tag is not None else ():
            for text in found[str(self.tag)]:
                self.by_tag.setdefault(text, []).append(branch)

    def candidates(self, value: Any) -> "tuple[Rule, ...] | list[Rule]":
        """The branches that a glance at the value does not rule out."""
        if type(value) is dict and self.tag in value:
            return self.by_tag.get(value[self.tag], ()) if type(value[self.tag]) is str else ()
        return self.by_kind.get(type(value), ())


def _refused_kinds(rules: list[Rule]) -> set[type]:
    found = {kind for rule in rules for check in rule.checks if check.keyword == "type" for kind in check.kinds}
    # 1.0 is an integer.
    return found if int in found else found & {dict, list, str, bool, type(None)}


def _tags(rules: list[Rule]) -> dict[str, tuple[str, ...]]:
    found = {}
    for rule in rules:
        for name, member in rule.properties.items():
            schema = (member.same_as or member).schema
            options = [schema["const"]] if "const" in schema else schema.get("enum")
            if options and all(type(option) is str for option in options):
                found[name] = tuple(dict.fromkeys(options))
    return found
