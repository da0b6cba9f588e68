"""Admits a translation. One fault refuses a manifest, which is written for us; of another source it costs one tool."""

import hashlib
from dataclasses import replace

import msgspec

from bundlegate import jsontext
from bundlegate.admission.manifest import admit_manifest
from bundlegate.admission.reading import Unreadable, split_manifest
from bundlegate.admission.translation import Foreign, Translation
from bundlegate.admission.verdicts import Refusal, Terms
from bundlegate.catalog.origins import at_origin
from bundlegate.catalog.tools import Bundle, Claim, Tool
from bundlegate.findings import Finding, finding, quotable

LEFT_OUT, CIRCULAR_REF, EXTERNAL_REF = "left-out", "circular-ref", "external-ref"
DROPPED = "dropped-keyword"


class _Named(msgspec.Struct):
    name: str


def admit(translation: Translation, terms: Terms) -> Bundle | Refusal:
    if translation.foreign is None:
        return admit_manifest(translation, terms)
    if any(found.severity == "error" for found in translation.findings):
        return Refusal(translation.findings)
    try:
        # Its translation has applied the selection, in order to translate no more than it must.
        return _tool_by_tool(
            translation, translation.foreign, replace(terms, include=None, exclude=(), minds_strays=False)
        )
    except Unreadable as error:
        return Refusal((error.finding,))


def _tool_by_tool(translation: Translation, foreign: Foreign, terms: Terms) -> Bundle | Refusal:
    head, texts = split_manifest(translation.manifest, terms.limits)
    revision = head.get("revision") and quotable(head["revision"])
    findings, kept = list(translation.findings), []
    tools: list[Tool] = []
    for text in map(msgspec.Raw, texts):
        alone = jsontext.encode({"bundleId": head["bundleId"], "tools": [text]})
        verdict = admit_manifest(Translation(b"", alone, translation.bindings), terms)
        if isinstance(verdict, Bundle):
            (tool,) = verdict.tools
            own = foreign.definitions.get(tool.name)
            tools.append(msgspec.structs.replace(tool, public=own) if own else tool)
            kept.append(text)
        else:
            findings.append(_left_out(msgspec.json.decode(text, type=_Named).name, verdict.findings[0], foreign))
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
        text=translation.manifest if len(kept) == len(texts) else jsontext.encode(head | {"tools": kept}),
        tools=tuple(tools),
        disabled=(),
        claims={tool.name: Claim(foreign.origins[tool.name].pointer, tool.name) for tool in tools} | prompts,
        findings=tuple(findings),
        origins=foreign.origins,
        server=foreign.server,
        not_included=foreign.not_included,
        left_out=left_out,
    )


def _left_out(name: str, fault: Finding, foreign: Foreign) -> Finding:
    rule = CIRCULAR_REF if fault.rule == "ref-loop" else LEFT_OUT
    found = finding(rule, fault.pointer, name, f"The tool is left out ({fault.rule}): {fault.message}", "warning")
    return at_origin(found, foreign.origins, foreign.follow)


def as_successor(served: Bundle, offered: Bundle) -> Refusal | None:
    """A reference that breaks is a slip, or a file that is not deployed yet. It must not take a tool from agents."""
    lost = served.claims.keys() - offered.claims.keys()
    broken = [found for found in offered.findings if found.rule in (CIRCULAR_REF, EXTERNAL_REF)]
    # One without a tool hides a whole path. If it was there before, it is not why a tool has gone.
    known = {found.pointer for found in served.findings}
    causes = [found for found in broken if (found.tool in lost if found.tool else lost and found.pointer not in known)]
    if not causes:
        return None
    message = "A $ref that cannot be followed would withdraw a tool that is served. Mend it, or remove the operation."
    return Refusal((finding("broken-reference", causes[0].pointer, causes[0].tool, message), *causes), offered.revision)
