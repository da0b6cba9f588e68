"""Reads deploy/Containerfile, which has one instruction a line."""

import json

from tests.support.needs import ROOT


def instructions(word):
    lines = (ROOT / "deploy" / "Containerfile").read_text(encoding="utf-8").splitlines()
    return [line.removeprefix(f"{word} ") for line in lines if line.startswith(f"{word} ")]


def exec_form(word):
    [arguments] = instructions(word)
    return json.loads(arguments)


def copies():
    """The sources and the target of each COPY from the checkout."""
    lines = [line.split() for line in instructions("COPY") if not line.startswith("--from")]
    return [(sources, target) for *sources, target in lines]
