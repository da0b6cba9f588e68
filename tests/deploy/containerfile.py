"""Reads deploy/Containerfile, which has one instruction a line."""

import json
import re

from tests.support.needs import ROOT


def instructions(word):
    lines = (ROOT / "deploy" / "Containerfile").read_text(encoding="utf-8").splitlines()
    return [line.removeprefix(f"{word} ") for line in lines if line.startswith(f"{word} ")]


def exec_form(word):
    [arguments] = instructions(word)
    return json.loads(arguments)


def python_version():
    """The version of the default base image, such as `3.11`."""
    [argument] = instructions("ARG")
    return re.fullmatch(r"BASE_IMAGE=python:(\d+\.\d+)-slim", argument)[1]


def copies():
    """The sources and the target of each COPY from the checkout."""
    lines = [line.split() for line in instructions("COPY") if not line.startswith("--from")]
    return [(sources, target) for *sources, target in lines]
