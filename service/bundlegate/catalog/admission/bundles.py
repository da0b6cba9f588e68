"""Admits what a source has sent, once it is translated into a manifest.

A Tool Service writes its manifest for the gateway, so one fault refuses all of it. An OpenAPI document or an MCP server
was not written for the gateway, so a fault there leaves out only the tool that has it.
"""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import islice

import msgspec

from bundlegate.catalog.admission.manifest import TOO_MANY_FAULTS, admit_manifest, too_many_faults
from bundlegate.catalog.admission.reading import UNREADABLE, Unreadable, split_manifest
from bundlegate.catalog.admission.translation import Foreign, Translation
from bundlegate.catalog.admission.verdicts import Refusal, Terms
from bundlegate.catalog.admission.withholding import withheld_from
from bundlegate.catalog.matches import Setting
from bundlegate.catalog.origins import at_origin
from bundlegate.catalog.tools import AdmissionCache, Bundle, Claim, Staged, Tool, digest_of
from bundlegate.core import jsontext
from bundlegate.core.findings import MAX_FAULTS, Finding, finding, quotable
from bundlegate.schemas.contract import schema_text, stages_rules

LEFT_OUT, CIRCULAR_REF, EXTERNAL_REF = "left-out", "circular-ref", "external-ref"
DROPPED = "dropped-keyword"


class _Named(msgspec.Struct):
    name: str


def admit(
    translation: Translation, terms: Terms, earlier: Bundle | None = None, confirmed: Collection[Setting] | None = ()
) -> Bundle | Refusal:
    """Gives the bundle that can be served, or the reasons why there is none.

    `earlier` is the bundle that this one would replace. The tools and schemas that it has byte for byte are not checked
    again, which changes no verdict.

    `confirmed` has the settings whose numbered names, such as `create_1`, are known to stand for the right operations.
    None confirms all settings.
    """
    if isinstance(verdict := _checked(translation, terms, earlier), Refusal):
        return verdict
    return withheld_from(verdict, terms, translation.foreign.credentials if translation.foreign else {}, confirmed)


def _checked(translation: Translation, terms: Terms, earlier: Bundle | None) -> Bundle | Refusal:
    known = earlier.cache if earlier else None
    if _contract_stages_rules():
        from bundlegate.catalog.admission.rule_files import contract_rules

        terms = replace(terms, rules=(contract_rules(), *terms.rules))
    if translation.foreign is None:
        cache = AdmissionCache(terms.limits, (terms.assert_formats, terms.minds_strays), known)
        verdict = admit_manifest(translation, terms, cache)
        cache.finish()
        return _under_rules(verdict, translation.manifest, terms) if terms.rules else verdict
    if any(found.severity == "error" for found in translation.findings):
        return Refusal(translation.findings)
    foreign = translation.foreign
    if (
        terms.exclude
        and foreign.not_included
        and not (translation.bindings or (foreign.server and foreign.server.offers))
    ):
        # The operator has excluded every tool. No company rule, and no fault in the source, may prevent that.
        terms, foreign = replace(terms, rules=()), replace(foreign, left_out=0) if "*" in terms.exclude else foreign
    try:
        # The translation has already applied `include` and `exclude`, so that it translates only what is published.
        return _tool_by_tool(translation, foreign, replace(terms, include=None, exclude=(), minds_strays=False), known)
    except Unreadable as error:
        return Refusal((error.finding,))


@cache
def _contract_stages_rules() -> bool:
    return stages_rules(schema_text("manifest").encode())


def _under_rules(verdict: Bundle | Refusal, text: bytes, terms: Terms) -> Bundle | Refusal:
    """Applies the company's rules. A refused manifest is checked too, so that its team learns of all faults at once."""
    from bundlegate.catalog.admission.ruling import Ruling

    known = verdict.findings if isinstance(verdict, Refusal) else ()
    if any(found.rule in UNREADABLE or found.rule == TOO_MANY_FAULTS for found in known):
        return verdict
    ruling = Ruling(terms.rules, text, terms.limits)
    errors = (*known, *islice(ruling.errors({found.pointer for found in known}), MAX_FAULTS + 1))
    if len(errors) > MAX_FAULTS:
        return Refusal((*errors[:MAX_FAULTS], too_many_faults()), verdict.revision)
    return Refusal(errors, verdict.revision, ruling.staged()) if errors else replace(verdict, staged=ruling.staged())


def _tool_by_tool(
    translation: Translation, foreign: Foreign, terms: Terms, earlier: AdmissionCache | None
) -> Bundle | Refusal:
    head, texts = split_manifest(translation.manifest, terms.limits)
    revision = head.get("revision") and quotable(head["revision"])
    findings, kept = list(translation.findings), []
    tools: list[Tool] = []
    identity = {"bundleId": head["bundleId"], "revision": revision}
    cache = AdmissionCache(terms.limits, (replace(terms, rules=()), identity), earlier)
    for text in texts:
        if not (found := cache.previous_tools.get(digest := digest_of(text))):
            alone = jsontext.encode(identity | {"tools": [msgspec.Raw(text)]})
            verdict = admit_manifest(Translation(b"", alone, translation.bindings), terms, cache)
            if isinstance(verdict, Refusal):
                findings.append(_left_out(msgspec.json.decode(text, type=_Named).name, verdict.findings[0], foreign))
                continue
            found = cache.tools[digest]
        cache.tools[digest], tool = found, found.tool
        binding, public = translation.bindings[tool.name], foreign.definitions.get(tool.name) or tool.public
        tools.append(msgspec.structs.replace(tool, bundle_id=head["bundleId"], binding=binding, public=public))
        kept.append(msgspec.Raw(text))
    cache.finish()
    manifest = translation.manifest if len(kept) == len(texts) else jsontext.encode(head | {"tools": kept})
    staged: tuple[Staged, ...] = ()
    if terms.rules:
        from bundlegate.catalog.admission.ruling import Ruling, in_source

        ruling = Ruling(terms.rules, manifest, terms.limits)
        if broken := list(ruling.errors_of_tools()):
            findings += (_left_out(name, fault, foreign) for name, fault in broken)
            names = {name for name, _ in broken}
            kept = [text for text, tool in zip(kept, tools, strict=True) if tool.name not in names]
            tools = [tool for tool in tools if tool.name not in names]
            # A rule about the whole, such as the number of tools, is about those that are served.
            manifest = jsontext.encode(head | {"tools": kept})
            ruling = Ruling(terms.rules, manifest, terms.limits)
        staged = ruling.staged(foreign)
        if errors := [in_source(found, foreign) for found in islice(ruling.errors(), MAX_FAULTS)]:
            return Refusal((*errors, *findings), revision, staged)
    left_out = foreign.left_out + len(texts) - len(kept)
    offers = foreign.server.offers if foreign.server else ()
    prompts = {
        f"prompt {each.name}": Claim(f"/prompts/{each.name}", each.name) for each in offers if each.kind == "prompt"
    }
    if left_out and not tools:
        message = "No tool of this source can be served. The other findings say why."
        return Refusal((finding("nothing-served", "", None, message), *findings), revision)
    return Bundle(
        id=head["bundleId"],
        revision=revision,
        digest=hashlib.sha256(translation.received).hexdigest(),
        received=translation.received,
        text=manifest,
        tools=tuple(tools),
        disabled=(),
        claims={tool.name: Claim(foreign.origins[tool.name].pointer, tool.name) for tool in tools} | prompts,
        findings=tuple(findings),
        origins=foreign.origins,
        server=foreign.server,
        not_included=foreign.not_included,
        left_out=left_out,
        staged=staged,
        cache=cache,
        matches=foreign.matches,
    )


def _left_out(name: str, fault: Finding, foreign: Foreign) -> Finding:
    rule = CIRCULAR_REF if fault.rule == "ref-loop" else LEFT_OUT
    found = finding(rule, fault.pointer, name, f"The tool is left out ({fault.rule}): {fault.message}", "warning")
    return at_origin(found, foreign.origins, foreign.follow)


def as_successor(served: Bundle, updated: Bundle) -> Refusal | None:
    """Refuses an update in which a broken `$ref` would withdraw a tool that is being served.

    Such a reference is a mistake, or points to a file that is not deployed yet.
    """
    lost = served.claims.keys() - updated.claims.keys()
    broken = [found for found in updated.findings if found.rule in (CIRCULAR_REF, EXTERNAL_REF)]
    # A finding without a tool is about a whole path. If the served bundle had it too, it is not why a tool has gone.
    known = {found.pointer for found in served.findings}
    reasons = [found for found in broken if (found.tool in lost if found.tool else lost and found.pointer not in known)]
    if not reasons:
        return None
    message = "A $ref that cannot be followed would withdraw a tool that is served. Mend it, or remove the operation."
    return Refusal(
        (finding("broken-reference", reasons[0].pointer, reasons[0].tool, message), *reasons), updated.revision
    )
