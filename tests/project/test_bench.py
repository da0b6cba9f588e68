"""The benchmark's own bookkeeping. `scripts/bench --smoke` runs its parts."""

import re
import subprocess
import sys

from bench.tables import PAGES, Table, write
from bench.usage import Usage
from tests.support.needs import ROOT

# The child holds 100 MB until it has used half a second of CPU time. Its command line ends with a name.
PARENT = """
import subprocess, sys
child = "import time; held = b'x' * 100_000_000\\nwhile time.process_time() < 0.5: pass\\nprint(flush=True); input()"
subprocess.run([sys.executable, "-c", child, sys.argv[1]])
print(flush=True)
input()
"""


def usage_with_a_child_that_has_exited(name):
    command = [sys.executable, "-c", PARENT, name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as parent:
        usage = Usage(parent, has_workers=True)
        for _ in ("child", "parent"):
            parent.stdout.readline()
            figures = usage.cpu_seconds(), usage.peak_megabytes(), usage.megabytes()
            parent.stdin.write(b"\n")
    return figures


def test_worker_that_has_exited_still_counts():
    cpu_seconds, peak_megabytes, megabytes = usage_with_a_child_that_has_exited("bundlegate.core.worker_process")
    assert cpu_seconds >= 0.5
    assert peak_megabytes > 100 > megabytes


def test_other_children_do_not_count():
    cpu_seconds, peak_megabytes, _ = usage_with_a_child_that_has_exited("an-mcp-program")
    assert cpu_seconds < 0.5
    assert peak_megabytes < 100


def test_writing_a_table_replaces_only_that_table(tmp_path):
    page, other = tmp_path / "page.md", "<!-- bench: two -->\nkept\n<!-- end of bench -->\n"
    page.write_text(f"Prose.\n<!-- bench: one -->\nold\n<!-- end of bench -->\n{other}", encoding="utf-8")
    write(Table("one", ["Pattern"], [[r"\1"]]), "A machine.", (page,))
    written = "<!-- bench: one -->\n\n| Pattern |\n| --- |\n| \\1 |\n\n<sub>A machine.</sub>\n\n<!-- end of bench -->\n"
    assert page.read_text(encoding="utf-8") == f"Prose.\n{written}{other}"


def test_every_table_has_its_place_in_the_manual():
    made = re.findall(r'Table\("([\w-]+)"', (ROOT / "bench/__main__.py").read_text(encoding="utf-8"))
    places = re.findall(r"<!-- bench: (\S+) -->", "".join(page.read_text(encoding="utf-8") for page in PAGES))
    assert sorted([*places, "typed", "scores", "search"]) == sorted(made)
