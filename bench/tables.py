"""Prints the benchmark's tables, and writes them into the manual."""

import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGE, README = "docs/reference/benchmarks.md", "README.md"


class Table(NamedTuple):
    name: str
    """If the README has `<!-- bench: NAME -->`, the table goes there, and not to its part's section."""
    head: list[str]
    rows: list[list]

    def markdown(self) -> str:
        lines = (self.head, ["---"] * len(self.head), *self.rows)
        return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def write_part(part: str, method: str, made: list[Table], caption: str, root: Path = ROOT) -> None:
    """Each part has a caption of its own, because the other parts may come from another run."""
    note = f"<sub>{caption}</sub>"
    in_readme = [table for table in made if _replace(root / README, table.name, table.markdown(), note)]
    others = (table.markdown() for table in made if table not in in_readme)
    if not _replace(root / PAGE, part, f"## {part}", method, *others, note):
        raise SystemExit(f"Add `<!-- bench: {part} -->` and `<!-- end of bench -->` to {PAGE}.")


def _replace(page: Path, name: str, *blocks: str) -> bool:
    """Whether the page has a place of this name."""
    place = re.compile(rf"(<!-- bench: {re.escape(name)} -->)\n.*?(<!-- end of bench -->)", re.DOTALL)
    text, count = place.subn(lambda found: "\n\n".join([found[1], *blocks, found[2]]), page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    return count > 0
