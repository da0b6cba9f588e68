"""Admits what a source has sent, once it is translated into a manifest.

A Tool Service writes its manifest for the gateway, so one fault refuses all of it. An OpenAPI document or an MCP server
was not written for the gateway, so a fault there leaves out only the tool that has it.
"""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from bundlegate.catalog.admission.manifest import TOO_MANY_FAULTS, admit_manifest, too_many_faults
from bundlegate.catalog.admission.reading import UNREADABLE, Unreadable, split_manifest
from bundlegate.catalog.admission.shapes import MAX_NAME_LENGTH, STAND_IN_NAME
from bundlegate.catalog.admission.translation import SourceDetails, Translation
from bundlegate.catalog.admission.verdicts import AdmissionSettings, Refusal
from bundlegate.catalog.admission.withholding import withheld_from
from bundlegate.catalog.matches import Setting
from bundlegate.catalog.tools import AdmissionCache, Bundle, CheckedTool, Claim, Staged, Tool, at_origin, digest_of
from bundlegate.core import jsontext
from bundlegate.core.findings import MAX_FAULTS, Finding, finding, quotable
from bundlegate.schemas.contract import schema_text, stages_rules

LEFT_OUT, CIRCULAR_REF, EXTERNAL_REF = "left-out", "circular-ref", "external-ref"
DROPPED = "dropped-keyword"
OVERLAY_FAILED, OVERLAY_UNMATCHED = "overlay-failed", "overlay-matches-nothing"


class _Named(msgspec.Struct):
    name: str


def admit(
    translation: Translation,
    admission: AdmissionSettings,
    earlier: Bundle | None = None,
    confirmed: Collection[Setting] | None = (),
) -> Bundle | Refusal:
    """Gives the bundle that can be served, or the reasons why there is none.

    `earlier` is the bundle that this one would replace. The tools and schemas that it has byte for byte are not checked
    again, which changes no verdict.

    `confirmed` has the settings whose numbered names, such as `create_1`, are known to stand for the right operations.
    None confirms all settings.
    """
    if isinstance(verdict := _checked(translation, admission, earlier), Refusal):
        return verdict
    return withheld_from(verdict, admission, translation.details.credentials if translation.details else {}, confirmed)


def _checked(translation: Translation, admission: AdmissionSettings, earlier: Bundle | None) -> Bundle | Refusal:
    known = earlier.cache if earlier else None
    if _contract_stages_rules():
        from bundlegate.catalog.admission.rule_files import contract_rules

        admission = replace(admission, rules=(contract_rules(), *admission.rules))
    if translation.details is None:
        cache = AdmissionCache(admission.limits, (admission.assert_formats, admission.refuses_misspelt_guards), known)
        verdict = admit_manifest(translation, admission, cache)
        cache.finish()
        return _under_rules(verdict, translation.manifest, admission) if admission.rules else verdict
    if any(found.severity == "error" for found in translation.findings):
        return Refusal(translation.findings)
    details = translation.details
    if (
        admission.exclude
        and details.not_included
        and not (translation.bindings or (details.server and details.server.offers))
    ):
        # The operator has excluded every tool. No company rule, and no fault in the source, may prevent that.
        admission, details = (
            replace(admission, rules=()),
            replace(details, left_out=0) if "*" in admission.exclude else details,
        )
    try:
        # The translation has already applied `include` and `exclude`, so that it translates only what is published.
        return _tool_by_tool(
            translation,
            details,
            replace(
                admission,
                include=None,
                exclude=(),
                refuses_misspelt_guards=False,
                has_unicode_words=details.server is not None,
            ),
            known,
        )
    except Unreadable as error:
        return Refusal((error.finding,))


@cache
def _contract_stages_rules() -> bool:
    return stages_rules(schema_text("manifest").encode())


def _under_rules(verdict: Bundle | Refusal, text: bytes, admission: AdmissionSettings) -> Bundle | Refusal:
    """Applies the company's rules. A refused manifest is checked too, so that its team learns of all faults at once."""
    from bundlegate.catalog.admission.ruling import RuleCheck

    known = verdict.findings if isinstance(verdict, Refusal) else ()
    if any(found.rule in UNREADABLE or found.rule == TOO_MANY_FAULTS for found in known):
        return verdict
    ruling = RuleCheck(admission.rules, text, admission.limits)
    errors = (*known, *islice(ruling.errors({found.pointer for found in known}), MAX_FAULTS + 1))
    if len(errors) > MAX_FAULTS:
        return Refusal((*errors[:MAX_FAULTS], too_many_faults()), verdict.revision)
    return Refusal(errors, verdict.revision, ruling.staged()) if errors else replace(verdict, staged=ruling.staged())


def _tool_by_tool(
    translation: Translation, details: SourceDetails, admission: AdmissionSettings, earlier: AdmissionCache | None
) -> Bundle | Refusal:
    head, texts = split_manifest(translation.manifest, admission.limits)
    revision = head.get("revision") and quotable(head["revision"])
    findings, kept = list(translation.findings), []
    tools: list[Tool] = []
    identity = {"bundleId": head["bundleId"], "revision": revision}
    cache = AdmissionCache(admission.limits, (replace(admission, rules=()), identity), earlier)
    for text in texts:
        digest = digest_of(text)
        found = cache.previous_tools.get(digest) or _checked_alone(text, identity, details, admission, cache)
        if isinstance(found, Finding):
            findings.append(found)
            continue
        cache.tools[digest], tool = found, found.tool
        binding, public = translation.bindings[tool.name], details.definitions.get(tool.name) or tool.public
        tools.append(msgspec.structs.replace(tool, bundle_id=head["bundleId"], binding=binding, public=public))
        kept.append(msgspec.Raw(text))
    cache.finish()
    manifest = translation.manifest if len(kept) == len(texts) else jsontext.encode(head | {"tools": kept})
    staged: tuple[Staged, ...] = ()
    if admission.rules:
        from bundlegate.catalog.admission.ruling import RuleCheck, in_source

        ruling = RuleCheck(admission.rules, manifest, admission.limits)
        if broken := list(ruling.errors_of_tools()):
            findings += (_left_out(name, fault, details) for name, fault in broken)
            names = {name for name, _ in broken}
            kept = [text for text, tool in zip(kept, tools, strict=True) if tool.name not in names]
            tools = [tool for tool in tools if tool.name not in names]
            # A rule about the whole, such as the number of tools, is about those that are served.
            manifest = jsontext.encode(head | {"tools": kept})
            ruling = RuleCheck(admission.rules, manifest, admission.limits)
        staged = ruling.staged(details)
        if errors := [in_source(found, details) for found in islice(ruling.errors(), MAX_FAULTS)]:
            return Refusal((*errors, *findings), revision, staged)
    left_out = details.left_out + len(texts) - len(kept)
    offers = details.server.offers if details.server else ()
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
        claims={tool.name: Claim(details.origins[tool.name].pointer, tool.name) for tool in tools} | prompts,
        findings=tuple(findings),
        origins=details.origins,
        server=details.server,
        not_included=details.not_included,
        left_out=left_out,
        staged=staged,
        cache=cache,
        matches=details.matches,
    )


def _checked_alone(
    text: bytes, identity: dict[str, Any], details: SourceDetails, admission: AdmissionSettings, cache: AdmissionCache
) -> CheckedTool | Finding:
    """Admits one tool as a manifest of its own. The finding says why the tool is left out."""
    judged_as = name = msgspec.json.decode(text, type=_Named).name
    if details.server and len(name) > MAX_NAME_LENGTH:
        judged_as, admission = STAND_IN_NAME, replace(admission, name_prefix="")
        text = jsontext.encode({**jsontext.MEMBERS.decode(text), "name": judged_as})
    alone = jsontext.encode(identity | {"tools": [msgspec.Raw(text)]})
    if isinstance(verdict := admit_manifest(Translation(b"", alone, {judged_as: None}), admission, cache), Refusal):
        return _left_out(name, verdict.findings[0], details)
    checked = cache.tools[digest_of(text)]
    return checked if judged_as == name else CheckedTool(msgspec.structs.replace(checked.tool, name=name), True)


def _left_out(name: str, fault: Finding, details: SourceDetails) -> Finding:
    rule = CIRCULAR_REF if fault.rule == "ref-loop" else LEFT_OUT
    found = finding(rule, fault.pointer, name, f"The tool is left out ({fault.rule}): {fault.message}", "warning")
    return at_origin(found, details.origins, details.follow)


def refusal_for_broken_references(served: Bundle, updated: Bundle) -> Refusal | None:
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
    findings = (finding("broken-reference", reasons[0].pointer, reasons[0].tool, message), *reasons)
    return Refusal(findings, updated.revision, tools=tuple(tool.name for tool in updated.tools))
