"""Input for the commands that work only on a manifest that the gateway would accept."""

from bundlegate.admission.manifest import Refusal, Terms, admit
from bundlegate.catalog.tools import Bundle
from bundlegate.cli.inputs import Input, UnusableInput
from bundlegate.markdown import visible
from bundlegate.sources.kinds import translate_alone

_MAX_CAUSES = 10


def admitted(source: Input) -> Bundle:
    verdict = admit(translate_alone(source.text), Terms())
    if isinstance(verdict, Refusal):
        causes = [f"{found.rule} at {found.pointer or 'the root'}: {found.message}" for found in verdict.findings]
        raise refused(f"{source.name} is not a manifest that the gateway accepts:", causes)
    return verdict


def refused(heading: str, causes: list[str]) -> UnusableInput:
    lines = [heading, *(f"  {cause}" for cause in causes[:_MAX_CAUSES])]
    if len(causes) > _MAX_CAUSES:
        lines.append(f"  and {len(causes) - _MAX_CAUSES} more")
    return UnusableInput("\n".join(map(visible, lines)))
