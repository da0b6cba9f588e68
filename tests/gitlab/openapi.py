"""Checks a REST request's route, parameter names, required parameters and enums against GitLab's OpenAPI document."""

import functools
import gzip
import json
import re

from tests.support.needs import outside_data

DOCUMENT = "gitlab/gitlab-openapi.json.gz"
# What GitLab takes although its document does not say so, by operation.
UNDOCUMENTED = {
    # The document shows the body as one uploaded file. GitLab's Commits API page lists these.
    "POST /projects/{id}/repository/commits": "branch commit_message actions start_branch start_sha start_project",
    # The route is paginated like any other list.
    "GET /projects/{id}/merge_requests/{merge_request_iid}/pipelines": "page per_page",
    # GitLab's Search API page lists these.
    **{f"GET {scope}/search": "order_by sort" for scope in ("", "/groups/{id}", "/projects/{id}")},
}


@functools.cache
def _operations():
    document = json.loads(gzip.decompress(outside_data(DOCUMENT).read_bytes()))
    operations = []
    for template, methods in document["paths"].items():
        template = template.removeprefix("/api/v4").replace("(-/)", "")
        pattern = re.compile(re.sub(r"\\\{\w+\\\}", "[^/]+", re.escape(template)))
        operations += [(method.upper(), template, pattern, operation) for method, operation in methods.items()]
    # /merge_requests/{iid} must not win over a literal segment in the same place.
    return sorted(operations, key=lambda entry: entry[1].count("{")), document["components"]["schemas"]


def _parameters(operation, schemas):
    """The schema of each parameter of the query or the body, and the names of the required ones."""
    listed = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
    known = {each["name"].removesuffix("[]"): each.get("schema", {}) for each in listed}
    required = {each["name"] for each in listed if each.get("required")}
    if body := operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema"):
        body = schemas[body["$ref"].rpartition("/")[2]] if "$ref" in body else body
        known |= body.get("properties", {})
        required |= set(body.get("required", ()))
    return known, required


def faults_of_request(request):
    operations, schemas = _operations()
    matches = (entry for entry in operations if entry[0] == request.method and entry[2].fullmatch(request.path))
    if (match := next(matches, None)) is None:
        return [f"GitLab has no route {request.method} {request.path}"]
    name = f"{match[0]} {match[1]}"
    known, required = _parameters(match[3], schemas)
    known = {key: {} for key in UNDOCUMENTED.get(name, "").split()} | known
    sent = {key.removesuffix("[]"): value for key, value in request.query.items()} | (request.body or {})
    faults = [f"{name} needs {key}" for key in required - sent.keys()]
    for key, value in sent.items():
        if key not in known:
            faults.append(f"{name} takes no {key}")
        elif isinstance(value, str) and value not in map(str, known[key].get("enum", [value])):
            faults.append(f"{name} takes no {key}={value}")
    return faults
