"""Runs a program of the documentation as its reader would."""

import subprocess
import sys

from ruamel.yaml import YAML

from tests.support.manual import ENV

DOCUMENTED_ORIGIN = "http://127.0.0.1:9000"


def start(lab, file, *arguments, **env):
    """The process, and the origin that it prints."""
    options = {"cwd": file.parent, "env": ENV | {"PORT": "0"} | env, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    process = lab.enter_context(subprocess.Popen([sys.executable, file.name, *arguments], **options))
    lab.callback(process.kill)
    return process, process.stdout.readline().strip().removesuffix("/tool-manifest")


def documented_bundles(config, origin):
    return YAML(typ="safe").load(config.replace(DOCUMENTED_ORIGIN, origin))["bundles"]


def bundle_at(origin, bundle_id="test"):
    return {"id": bundle_id, "manifestUrl": f"{origin}/tool-manifest", "baseEndpoint": f"{origin}/tools"}
