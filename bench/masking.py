"""What masking costs and finds, beside Presidio, on the labelled Korean documents and on JSON."""

import gzip
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.rig import HERE, PEERS, SERVER_CORE, Rig
from tests.support.needs import DATA

MASKERS = {"bundlegate": sys.executable, "Presidio": PEERS / "bin/python"}
_KINDS = {"RRN", "FRN", "CARD", "PHONE", "EMAIL"}


def masking_rows(rig: Rig) -> Iterator[list[str]]:
    with gzip.open(Path(DATA, "data/pii/ko.jsonl.gz")) as file:
        documents = [json.loads(line) for line in file]
    documents = documents[: rig.scaled(len(documents))]
    texts = [document["text"] for document in documents]
    rows = [
        {"id": n, "contractNumber": f"C-{n:08}", "createdAt": 1_804_000_000_000 + 7919 * n, "title": "보험금 청구 접수"}
        | {"status": "open", "amount": 137 * n, "phone": f"010-2345-{n:04}"}
        for n in range(rig.scaled(500))
    ]
    inputs = {
        "Each Korean document by itself": texts,
        "100 of them in one JSON text": [json.dumps([{"body": text} for text in texts[:100]], ensure_ascii=False)],
        "A table of 500 customers in JSON": [json.dumps(rows, ensure_ascii=False)],
        "English prose": [(HERE.parent / "CHANGELOG.md").read_text(encoding="utf-8")[: rig.scaled(40_000)]],
    }
    file, measured = rig.write("texts.json", json.dumps(inputs)), []
    for name, python in MASKERS.items():
        command = ["taskset", "-c", SERVER_CORE, python, HERE / "peers/maskers.py", name, file]
        measured.append(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    for label, own in inputs.items():
        kibibytes = sum(len(text.encode()) for text in own) / 1024
        yield [label, *(f"{1000 * each[label]['seconds'] / kibibytes:.3f}" for each in measured)]
    scores = [_score(documents, each[next(iter(inputs))]["masked"]) for each in measured]
    yield ["Labelled values that are gone, %", *(f"{percent:.1f}" for percent, _ in scores)]
    yield ["False finds", *(f"{count:,}" for _, count in scores)]


def _score(documents: list[dict], masked: list[str]) -> tuple[float, int]:
    """A find is false if no labelled value has gone for it."""
    gone, false_finds = [], 0
    for document, text in zip(documents, masked, strict=True):
        values = {each["text"] for each in document["pii"] if each["type"] in _KINDS}
        gone += (value not in text for value in values)
        explained = sum(document["text"].count(value) - text.count(value) for value in values)
        false_finds += max(0, text.count("[masked:") - explained)
    if not any(gone):
        raise SystemExit("A masker has found nothing.")
    return 100 * sum(gone) / len(gone), false_finds
