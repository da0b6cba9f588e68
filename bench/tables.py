"""Prints the benchmark's tables, and writes them into the manual."""

import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs/performance.md", ROOT / "README.md")


class Table(NamedTuple):
    name: str
    """A page holds the table between `<!-- bench: NAME -->` and `<!-- end of bench -->`."""
    head: list[str]
    rows: list[list]

    def markdown(self) -> str:
        lines = (self.head, ["---"] * len(self.head), *self.rows)
        return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def write(table: Table, caption: str, pages: tuple[Path, ...] = PAGES) -> None:
    """Each table has a caption of its own, because the other tables of its page may come from another run."""
    place = re.compile(rf"(<!-- bench: {re.escape(table.name)} -->\n).*?(<!-- end of bench -->)", re.DOTALL)
    for page in pages:
        text = page.read_text(encoding="utf-8")
        written = place.sub(lambda found: f"{found[1]}\n{table.markdown()}\n\n<sub>{caption}</sub>\n\n{found[2]}", text)
        if written != text:
            page.write_text(written, encoding="utf-8")
