"""The benchmark's own bookkeeping. `scripts/bench --smoke` runs its parts."""

import re
import subprocess
import sys

from bench.tables import PAGE, README, Table, write_part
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


def test_writing_a_part_replaces_only_that_part(tmp_path):
    place = "<!-- bench: {} -->\n{}\n<!-- end of bench -->\n".format
    (page := tmp_path / PAGE).parent.mkdir(parents=True)
    page.write_text(place("one", "old") + place("two", "kept"), encoding="utf-8")
    (tmp_path / README).write_text(place("summary", "old"), encoding="utf-8")
    made = [Table("all", ["Pattern"], [[r"\1"]]), Table("summary", ["Sum"], [[3]])]
    write_part("one", "The method.", made, "A machine.", tmp_path)
    section = "\n## one\n\nThe method.\n\n| Pattern |\n| --- |\n| \\1 |\n\n<sub>A machine.</sub>\n"
    assert page.read_text(encoding="utf-8") == place("one", section) + place("two", "kept")
    summary = "\n| Sum |\n| --- |\n| 3 |\n\n<sub>A machine.</sub>\n"
    assert (tmp_path / README).read_text(encoding="utf-8") == place("summary", summary)


def test_every_part_has_its_place_in_the_manual():
    parts = re.findall(r"^def ([a-z]+)\(rig", (ROOT / "bench/__main__.py").read_text(encoding="utf-8"), re.M)
    assert sorted(re.findall(r"<!-- bench: (\S+) -->", (ROOT / PAGE).read_text(encoding="utf-8"))) == sorted(parts)
