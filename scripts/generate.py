"""Write generated/ and the generated pages of docs/ from their sources, or with --check report drift."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import generate_gitlab as gitlab
from jsonschema import Draft202012Validator

from bundlegate.check.rules import reference_page

RULES_PAGE = Path("docs/rules.md")
GENERATOR_OPTIONS = [
    "--input-file-type=jsonschema",
    "--output-model-type=pydantic_v2.BaseModel",
    "--target-python-version=3.11",
    "--formatters=builtin",
    "--encoding=utf-8",
    "--ignore-pyproject",
    "--disable-timestamp",
    "--use-annotated",
    "--use-type-alias",
    "--use-double-quotes",
    "--use-schema-description",
    "--field-constraints",
    "--strict-nullable",
    "--collapse-root-models",
    "--snake-case-field",
    "--enum-field-as-literal=all",
    "--remove-special-field-name-prefix",
    "--enable-faux-immutability",
    *["--strict-types", "str", "int", "bool", "float"],
]


def generate_models(schemas: Path, package: Path, *options: str) -> None:
    for path in schemas.glob("*.json"):
        Draft202012Validator.check_schema(json.loads(path.read_bytes()))
    # It warns of the keywords that it ignores, which the gateway enforces from the schemas themselves.
    python = [sys.executable, "-W", "ignore:The generated models do not check"]
    command = [*python, "-m", "datamodel_code_generator", f"--input={schemas}", f"--output={package}"]
    subprocess.run([*command, *GENERATOR_OPTIONS, *options], check=True)
    (package / "py.typed").touch()


def generate(root: Path, target: Path) -> None:
    schemas = root / "contract" / "schemas"
    package = target / "generated" / "bundlegate_contract"
    generate_models(schemas, package)
    # The generator ignores keywords such as `not` and `if`, so the gateway also validates against these.
    shutil.copytree(schemas, package / "schemas", ignore=shutil.ignore_patterns(".*"))
    (target / RULES_PAGE).parent.mkdir()
    (target / RULES_PAGE).write_bytes(reference_page().encode())
    generate_gitlab(root, target)


def generate_gitlab(root: Path, target: Path) -> None:
    manifest = gitlab.merged_manifest(root / "contract" / "gitlab")
    package = target / "generated" / "bundlegate_gitlab_contract"
    with tempfile.TemporaryDirectory() as scratch:
        schemas = Path(scratch, "gitlab")
        schemas.mkdir()
        for subject, schema in gitlab.argument_schemas(manifest).items():
            (schemas / f"{subject}.json").write_bytes(json.dumps(schema).encode())
        generate_models(schemas, package, "--skip-root-model", "--use-title-as-name")
    (package / "manifest.json").write_bytes(json.dumps(manifest, indent=1).encode() + b"\n")
    (target / gitlab.TOOLS_PAGE).write_bytes(gitlab.tools_page(manifest).encode())


def contents(root: Path) -> dict[Path, bytes]:
    paths = [*(root / "generated").rglob("*"), root / RULES_PAGE, root / gitlab.TOOLS_PAGE]
    files = (path for path in paths if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(root): path.read_bytes() for path in files}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/generate", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 on drift")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="the checkout to use")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        generate(options.root, Path(scratch))
        wanted, present = contents(Path(scratch)), contents(options.root)
    drifted = sorted(path for path in wanted | present if wanted.get(path) != present.get(path))
    for path in drifted:
        if options.check:
            print(f"{path} does not match its source; run scripts/generate", file=sys.stderr)
        elif path in wanted:
            (options.root / path).parent.mkdir(parents=True, exist_ok=True)
            (options.root / path).write_bytes(wanted[path])
        else:
            (options.root / path).unlink()
    return 1 if options.check and drifted else 0


if __name__ == "__main__":
    sys.exit(main())
