"""Write generated/ and the generated pages and tables of docs/ from their sources, or with --check report drift."""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import generate_gitlab as gitlab
import generate_public as public
from datamodel_code_generator.__main__ import main as run_generator
from generate_tables import Tables
from jsonschema import Draft202012Validator

from bundlegate.admission.rule_table import reference_page
from bundlegate.errors import ConfigError
from bundlegate.schemas.contract import stages_rules
from bundlegate.schemas.staging import RULE, SEVERITY, enforced
from bundlegate.schemas.walking import walk

SCHEMAS = Path("contract/schemas")
MANIFEST = "manifest.schema.json"
WRITTEN_ONLY = ("audit.schema.json", "status.schema.json")
RULES_PAGE = Path("docs/rules.md")
AS_STRUCT = ("--output-model-type=msgspec.Struct", "--output-datetime-class=datetime")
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
    warnings.filterwarnings("ignore", "The generated models do not check")
    if run_generator([f"--input={schemas}", f"--output={package}", *GENERATOR_OPTIONS, *options]):
        raise SystemExit(f"The models of {package.name} could not be generated.")
    if package.is_dir():
        (package / "py.typed").touch()


def generate(root: Path, target: Path) -> None:
    schemas = {path.name: path.read_bytes() for path in (root / SCHEMAS).glob("*.schema.json")}
    check_staging(schemas)
    public_tool = public.public_tool_schema(enforced(json.loads(schemas[MANIFEST])))
    schemas[public.FILE] = json.dumps(public_tool, indent=2, ensure_ascii=False).encode() + b"\n"
    package = target / "generated" / "bundlegate_contract"
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in schemas.items():
            write(Path(scratch, "schemas", name), text if name in WRITTEN_ONLY else for_models(text))
            if "enum" in json.loads(text):
                write(Path(scratch, "enums", name), text)
        # An enum is written out wherever it is used, and gets a name of its own only when it is generated alone.
        generate_models(Path(scratch, "enums"), package)
        generate_models(Path(scratch, "schemas"), package)
        # Every call writes one, and pydantic would take five times as long over it.
        generate_models(Path(scratch, "schemas", "audit.schema.json"), package / "audit_schema.py", *AS_STRUCT)
    # The generator ignores keywords such as `not` and `if`, so the gateway also validates against these.
    for name, text in schemas.items():
        write(package / "schemas" / name, text)
    write(target / SCHEMAS / public.FILE, schemas[public.FILE])
    generate_pages(root, target, {name.partition(".")[0]: json.loads(text) for name, text in schemas.items()})
    generate_gitlab(root, target)


def check_staging(schemas: dict[str, bytes]) -> None:
    for name, text in schemas.items():
        if name != MANIFEST and stages_rules(text):
            raise SystemExit(f"{name} has {SEVERITY}, but only a rule of {MANIFEST} can be staged.")
    if not stages_rules(schemas[MANIFEST]):
        return
    public.check_staging(json.loads(schemas[MANIFEST]))
    # This needs the models, which a contract that stages nothing can be generated without.
    from bundlegate.admission.rule_files import contract_rules_in

    try:
        contract_rules_in(schemas[MANIFEST])
    except ConfigError as error:
        raise SystemExit(f"{MANIFEST}: {error}") from None


def for_models(text: bytes) -> bytes:
    """The schema gives the verdict, so a model may ask less of a value, but never more."""
    schema = enforced(json.loads(text))
    for _, node in walk(schema):
        # A model would turn the text into an object, and write it back in another form.
        node.pop("format", None)
        # A rule in an allOf would be merged into the fields that it is about, and change their types.
        if parts := [part for part in node.pop("allOf", ()) if RULE not in part and SEVERITY not in part]:
            node["allOf"] = parts
    return json.dumps(schema).encode()


def generate_pages(root: Path, target: Path, schemas: dict[str, dict]) -> None:
    tables = Tables(schemas)
    for page in (root / "docs").glob("*.md"):
        write(target / "docs" / page.name, tables.filled(page.read_bytes().decode()).encode())
    if unlisted := sorted(tables.unlisted_settings):
        raise SystemExit(f"Name {', '.join(unlisted)} in a `<!-- table: settings ... -->` comment of docs/.")
    write(target / RULES_PAGE, reference_page().encode())


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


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
    paths = [*(root / "generated").rglob("*"), *(root / "docs").glob("*.md"), root / SCHEMAS / public.FILE]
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
            write(options.root / path, wanted[path])
        else:
            (options.root / path).unlink()
    return 1 if options.check and drifted else 0


if __name__ == "__main__":
    sys.exit(main())
