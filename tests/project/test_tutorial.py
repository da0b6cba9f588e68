"""Follows docs/tutorial.md from an empty folder, and compares what each step prints with what the page shows."""

import re
import subprocess

import pytest

from tests.support.manual import ENV, shell, tokens
from tests.support.needs import ROOT, program
from tests.support.waiting import eventually, free_port

_FILE = re.compile(r"# (at the end of )?([\w.-]+)\n")
_SERVER = re.compile(r"uvicorn |bundlegate serve ")
_AUTHOR = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class Reader:
    def __init__(self, lab, folder):
        self._lab, self._folder = lab, folder
        self._env = _AUTHOR | {"PIP_CONSTRAINT": str(ROOT / "constraints.txt"), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        self._log = folder / "servers.log"

    def save(self, name, text, *, is_appended):
        reloads = self._logged("config_reloaded") if is_appended else 0
        with (self._folder / name).open("a" if is_appended else "w", encoding="utf-8") as file:
            file.write(text)
        if is_appended:
            eventually(lambda: self._logged("config_reloaded") > reloads)

    def start(self, command):
        log = self._lab.enter_context(self._log.open("a"))
        line = [program("bash"), "-c", f"exec {command}"]
        process = self._lab.enter_context(
            subprocess.Popen(line, cwd=self._folder, env=ENV | self._env, stderr=log, stdout=log)
        )
        self._lab.callback(process.terminate)
        eventually(lambda: self._logged("Uvicorn running" if "uvicorn" in command else "manifest_adopted"), seconds=60)

    def run(self, script):
        result = shell(script, self._folder, **self._env)
        assert result.returncode == int("exits with 1" in script), result
        if "activate" in script:
            self._env["PATH"] = f"{self._folder}/.venv/bin:{ENV['PATH']}"
        return result.stdout + result.stderr

    def _logged(self, words):
        return self._log.read_text(encoding="utf-8").count(words)


@pytest.mark.timeout(600)
def test_each_step_prints_what_the_page_shows(lab, tmp_path):
    program("git"), program("curl")
    places = {"~/bundlegate": str(ROOT)} | {port: str(free_port()) for port in ("8080", "9000", "9090")}
    reader, printed, compared = Reader(lab, tmp_path), "", 0
    for token in (token for token in tokens("docs/tutorial.md") if token.type == "fence"):
        text = re.sub(r"~/bundlegate|\b(?:8080|9000|9090)\b", lambda found: places[found[0]], token.content)
        if file := _FILE.match(text):
            reader.save(file[2], text, is_appended=bool(file[1]))
        elif token.info == "text":
            assert text in printed
            compared += 1
        elif _SERVER.match(text):
            reader.start(text)
        else:
            printed = reader.run(text)
    assert compared == 5
