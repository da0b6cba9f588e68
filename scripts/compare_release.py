"""Compare contract/ with the last release, and fail on a breaking change that CHANGELOG.md does not name."""

import argparse
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from release_changes import PARTS, Contract, breaks

RELEASED = Path("contract/released")
RECORD = RELEASED / "release.json"
_RELEASE_HEADING = re.compile(r"^## \[?(\d+\.\d+\.\d+)\]?(?!.*(?i:unreleased))", re.M)


def last_release(root: Path) -> tuple[str, str]:
    """Its version, and what CHANGELOG.md says above it."""
    changelog = (root / "CHANGELOG.md").read_text(encoding="utf-8")
    if not (heading := _RELEASE_HEADING.search(changelog)):
        raise SystemExit("CHANGELOG.md has no heading of a release, such as `## 0.1.0`.")
    return heading[1], changelog[: heading.start()]


def git(root: Path, *arguments: str) -> bytes | None:
    run = subprocess.run(["git", "-C", root, *arguments], capture_output=True, check=False)
    return None if run.returncode else run.stdout


def files_at(root: Path, commit: str) -> dict[str, bytes] | None:
    """None if the checkout lacks the commit."""
    if (archive := git(root, "archive", f"{commit}:contract", *PARTS)) is None:
        return None
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def record(root: Path, commit: str) -> None:
    if not (files := files_at(root, commit)):
        raise SystemExit(f"{commit} is not a commit of this checkout that has contract/.")
    facts = {
        "version": last_release(root)[0],
        "commit": git(root, "rev-parse", f"{commit}^{{commit}}").decode().strip(),
    }
    shutil.rmtree(root / RELEASED, ignore_errors=True)
    for name, content in (files | {RECORD.name: json.dumps(facts, indent=2).encode() + b"\n"}).items():
        (path := root / RELEASED / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def require_true_copy(root: Path, version: str) -> None:
    facts = json.loads((root / RECORD).read_bytes()) if (root / RECORD).exists() else {}
    remedy = f"Run scripts/compare_release.py --record with the commit of {version}."
    if facts.get("version") != version:
        raise SystemExit(f"The last release in CHANGELOG.md is {version}, and {RELEASED} is no copy of it. {remedy}")
    copy = {f"{part}/{path.name}": path.read_bytes() for part in PARTS for path in (root / RELEASED / part).glob("*")}
    if {name.partition("/")[0] for name in copy} != set(PARTS) or files_at(root, facts["commit"]) not in (None, copy):
        raise SystemExit(f"{RELEASED} has been edited. {remedy}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", metavar="COMMIT", help="take the contract of this commit as the last release")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="the checkout to use")
    options = parser.parse_args()
    if options.record:
        record(options.root, options.record)
    version, news = last_release(options.root)
    require_true_copy(options.root, version)
    found = breaks(Contract(options.root / RELEASED), Contract(options.root / "contract"))
    unnamed = [each for each in found if f"`{each.name}`" not in news]
    for each in unnamed:
        print(f"`{each.name}`\n    {each.message}")
    print(f"Breaking changes since {version}: {len(found)}, of which CHANGELOG.md does not name {len(unnamed)}.")
    if unnamed:
        print(f"Undo each, or put its name and what users must do above the heading of {version}.")
    return 1 if unnamed else 0


if __name__ == "__main__":
    sys.exit(main())
