"""Matches a bundle's `include`, `exclude` and `overrides` with the tools of its source."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from bundlegate.catalog.matches import TAG, Candidate, Matches, Setting, plain_route
from bundlegate.core.findings import Finding, finding
from bundlegate.core.guesses import did_you_mean
from bundlegate.core.jsontext import shown
from bundlegate_contract.config_schema import Override

MATCHES_NOTHING = "setting-matches-nothing"
_HALF_A_ROUTE = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE)\b")
_NO_LETTER = re.compile(r"[\W_]")


class Selection:
    """Decides which tools of one source are published, and records which settings matched each tool."""

    def __init__(
        self,
        include: Sequence[str] | None,
        exclude: Sequence[str],
        prefix: str = "",
        overrides: Mapping[str, Override] | None = None,
    ) -> None:
        """`prefix` is the bundle's namePrefix. A pattern in `exclude` may be written with it or without it.

        In `include`, only a tool's whole name may have it, since `prefix*` would publish every write.
        """
        self._has_include = include is not None
        self._prefix = prefix
        selectors = [*(Setting("include", text) for text in include or ()), *(Setting("exclude", t) for t in exclude)]
        self._selectors = [(each, *_compiled(each.text, prefix * (each.key == "exclude"))) for each in selectors]
        given = {key: each for key, each in (overrides or {}).items() if key != "*" or _changes_tools(each)}
        self._overrides = {key: _of_override(key, each) for key, each in given.items()}
        patterns = (each for each in self._overrides.values() if not each.is_name)
        by_rank = sorted(patterns, key=lambda each: (each.text != "*", each.is_exact))
        self._override_patterns = [(each, *_compiled(each.text)) for each in by_rank]
        shared = (overrides or {}).get("*", Override()).fixed_arguments
        self._shared = {name: Setting("overrides.*.fixedArguments", name, frozenset([name])) for name in shared}
        self._settings = tuple(dict.fromkeys([*selectors, *self._overrides.values(), *self._shared.values()]))
        self._matched = {each for each in selectors if each.text == "*"}
        self._candidates: list[Candidate] = []
        self._fixed: dict[str, list[Setting]] = {}
        self._labels: list[str] = []
        self.argument_names: set[str] = set()
        """The names of the tools' arguments, one of which a misspelt fixed argument may mean."""
        self.routes: Collection[str] = ()
        """The routes of all the source's operations."""
        self._prefixed = {
            each.text: each
            for each in selectors
            if prefix and each.key == "include" and each.is_name and each.text.startswith(prefix)
        }
        self.note_own_names(each.name.removeprefix(prefix) for each in given.values() if each.name)

    def note_own_names(self, names: Iterable[str]) -> None:
        """Takes the source's names before any tool is selected.

        An entry of `include` that is one of them means only that tool, although it may look like a prefixed name.
        """
        for name in names if self._prefixed else ():
            self._prefixed.pop(name, None)

    def overrides_of(self, names: Sequence[str], tags: Iterable[str], route: str) -> list[Setting]:
        """Gives the keys of `overrides` that match a tool. Where two disagree, the later one in the result wins."""
        by_pattern = _matching(self._override_patterns, names, [TAG + tag for tag in tags], [route] if route else [])
        by_pattern = [each for each in by_pattern if self._means(each, route)]
        by_name = [self._overrides[name] for name in reversed(names) if name in self._overrides]
        return list(dict.fromkeys([*by_pattern, *by_name]))

    def takes(
        self,
        names: Collection[str],
        tags: Iterable[str] = (),
        *,
        by_default: bool = True,
        tool: Candidate | None = None,
    ) -> bool:
        """Whether the tool, prompt or resource with these names is published.

        A pattern counts if it matches any of the names, so that an alias does not escape `exclude`. For a tool, `tool`
        is recorded together with the settings that match it.
        """
        routes = [tool.route] if tool and tool.route else []
        tags = [TAG + tag for tag in tags]
        self._labels += (*names, *tags, *routes)
        matching = _matching(self._selectors, names, tags, routes)
        if tool and tool.name in self._prefixed:
            matching.append(self._prefixed[tool.name])
        if routes:
            matching = [each for each in matching if self._means(each, routes[0])]
        if tool and tool.is_actuator:
            matching = [each for each in matching if not _skips_actuator(each)]
        keys = {each.key for each in matching}
        is_taken = ("include" in keys if self._has_include else by_default) and "exclude" not in keys
        if tool:
            matching += tool.settings
            self._candidates.append(replace(tool, settings=tuple(matching), is_selected=is_taken))
        self._matched.update(matching)
        return is_taken

    def _means(self, setting: Setting, route: str) -> bool:
        """grpc-gateway has routes that differ only in their variables' names, as `/v1/{name}` and `/v1/{name_1}` do.

        A setting that spells one of them exactly does not mean the other. A restriction covers both, to be safe.
        """
        return setting.restricts or setting.text == route or setting.text not in self.routes

    def note_arguments(self, name: str | None, arguments: Collection[str]) -> None:
        """Records which of the fixed arguments under `*` a tool takes.

        `name` is None for a tool that is not published.
        """
        taken = [setting for argument, setting in self._shared.items() if argument in arguments]
        self._matched.update(taken)
        self.argument_names.update(arguments)
        if name and taken:
            self._fixed[name] = taken

    def matches(self) -> Matches:
        candidates = (
            replace(each, settings=(*each.settings, *self._fixed[each.name])) if each.name in self._fixed else each
            for each in self._candidates
        )
        hints = self._hints()
        return Matches(self._settings, tuple(candidates), frozenset(hints), hints=hints)

    def unmatched(self) -> Iterator[Finding]:
        return (of_unmatched(setting, hint) for setting, hint in self._hints().items())

    def _hints(self) -> dict[Setting, str]:
        return {each: self._remedy(each) for each in self._settings if each not in self._matched}

    def _remedy(self, setting: Setting) -> str:
        text = setting.text
        if setting.key == "overrides.*.fixedArguments":
            return did_you_mean(text, self.argument_names).strip()
        if setting.key == "include" and self._prefix and text.startswith(self._prefix):
            if setting.is_name and (guess := did_you_mean(text, (each.name for each in self._candidates), 0.8)):
                return guess.strip()
            return "Only a tool's whole name may have the namePrefix. Write anything else without the namePrefix."
        if "," in text:
            return "Give each pattern separately."
        if _HALF_A_ROUTE.match(text) and not plain_route(text):
            return 'A route has a method and a path, as in "DELETE /flows/*", and * stands for any of either.'
        # FastAPI adds the path and the method to a function's name, and springdoc a number.
        start = letters_of(text)
        of_tools = (label for each in self._candidates for label in (*each.own_names, each.route))
        labels = of_tools if setting.key == "overrides" and not text.startswith(TAG) else self._labels
        near = next((label for label in labels if start and letters_of(label).startswith(start)), None)
        if near is None and plain_route(text):
            return "Write the path as the document's `paths` have it, without the server's part."
        return f"Did you mean {shown(near, 200)}?" if near else ""


def of_unmatched(setting: Setting, hint: str) -> Finding:
    message = f"The bundle's {setting.key} has {shown(setting.text)}, which matches no tool of its source."
    return finding(MATCHES_NOTHING, "", None, f"{message} {hint or 'Correct it.'}", "warning")


def _matching(
    patterns: Sequence[tuple[Setting, str, re.Pattern[str]]], names: Collection[str], tags: list[str], routes: list[str]
) -> list[Setting]:
    subjects = {"name": names, "tag": tags, "route": list(map(plain_route, routes))} if patterns else {}
    return [each for each, kind, pattern in patterns if any(map(pattern.match, subjects[kind]))]


def _skips_actuator(setting: Setting) -> bool:
    """Whoever includes `GET *` means the service's reads, and not its environment and its heap dump."""
    is_wide_route = bool(plain_route(setting.text)) and not setting.is_exact and "actuator" not in setting.text
    return setting.key == "include" and is_wide_route


def letters_of(text: str) -> str:
    return _NO_LETTER.sub("", text).casefold()


def _changes_tools(override: Override) -> bool:
    return bool(override.model_fields_set - {"fixed_arguments"})


def _of_override(key: str, override: Override) -> Setting:
    read_only = override.annotations.read_only_hint if override.annotations else None
    # Each argument that is fixed under `*` is a setting of its own.
    return Setting("overrides", key, frozenset(() if key == "*" else override.fixed_arguments), read_only)


def _compiled(text: str, prefix: str = "") -> tuple[str, re.Pattern[str]]:
    """Gives what a pattern is compared with (a tag, a route or a name), and its regular expression."""
    if text.startswith(TAG):
        return "tag", re.compile(fnmatch.translate(text))
    if route := plain_route(text):
        # A path may hold ? and [ itself, so * is the only wildcard in a route.
        return "route", re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", route)))
    return "name", re.compile("|".join(map(fnmatch.translate, {text, text.removeprefix(prefix)})))
