"""The public sets of tools and queries, asked of a gateway."""

import json

from tests.support.needs import outside_data

FOLDER = "data/tool-search"


def manifest_of(language):
    return json.loads((outside_data(FOLDER) / f"{language}.manifest.json").read_bytes())


def queries_of(language):
    return list(map(json.loads, (outside_data(FOLDER) / f"{language}.queries.jsonl").read_bytes().splitlines()))


def asked_in(language):
    return [case["query"].strip() for case in queries_of(language)]


def shares(language, search):
    """Of the queries whose tool `search` names: for the tools at even places, those at odd places, and all."""
    places = {entry["name"]: place for place, entry in enumerate(manifest_of(language)["tools"])}
    halves = [], []
    for case in queries_of(language):
        halves[places[case["tool"]] % 2].append(case["tool"] in search(case["query"]))
    return [sum(hits) / len(hits) for hits in (*halves, halves[0] + halves[1])]
