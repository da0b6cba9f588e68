"""A stand-in for GitLab on a real socket. It judges every request by GitLab's own specs, not by our idea of them."""

import functools
import gzip
import json
import re
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

import graphql

from tests.gitlab.openapi import faults_of_request
from tests.support.needs import outside_data
from tests.support.service import Answer, MockService

TOKEN = "glpat-stand-in-0123456789"
ROOT = "/gitlab"
MAX_DOCUMENT_LENGTH = 10_000
_FILLERS = {"Int": 0, "Float": 0.0, "Boolean": False}


@dataclass
class Rest:
    method: str
    path: str
    """Under /api/v4, as it was sent."""
    query: dict
    """A repeated parameter, `name[]`, has a list."""
    body: object


@functools.cache
def schema(name):
    text = gzip.decompress(outside_data(f"gitlab/{name}.graphql.gz").read_bytes()).decode()
    return graphql.build_schema(text, assume_valid=True, no_location=True)


def paged(items):
    """A REST list with offset pagination."""

    def answer(request):
        page, size = int(request.query.get("page", 1)), int(request.query.get("per_page", 20))
        headers = {"X-Total": len(items), "X-Next-Page": page + 1 if page * size < len(items) else ""}
        return Answer(items[(page - 1) * size : page * size], headers=headers)

    return answer


def nodes(*items, cursor=None):
    """A GraphQL connection."""
    return {"nodes": list(items), "pageInfo": {"hasNextPage": cursor is not None, "endCursor": cursor}}


class StandIn(MockService):
    """Give it answers, call a tool, and then look at what it was asked.

    `rest["GET /projects/a%2Fb"]` is a JSON value, an Answer, or a function of a Rest; any other route gets 404.
    `graph` is the root value of GraphQL. A field is a value or a function of its arguments, and an object of an
    interface or a union names its `__typename`. A required field that the test left out gets a filler.
    """

    def __init__(self):
        # Missing data must skip the test here: on the server's thread it would only drop the connection.
        schema("gitlab-schema-patched")
        outside_data("gitlab/gitlab-schema.graphql.gz")
        outside_data("gitlab/gitlab-openapi.json.gz")
        super().__init__()
        self.base = self.url + ROOT
        self.reset()

    def reset(self):
        self.rest, self.graph = {}, {}
        self.requests, self.faults, self.seen = [], [], []
        self.fields = []
        """Each GraphQL field that was resolved with arguments, as (name, arguments)."""
        self.older = False
        """True serves GitLab 18.7's schema, and then an unknown field is an answer rather than a fault."""

    def arguments(self, field):
        """What the one use of a GraphQL field or mutation was given, the schema's defaults included."""
        [found] = [arguments for name, arguments in self.fields if name == field]
        return found

    def sent(self, method, path=None):
        [found] = [r for r in self.requests if r.method == method and path in (None, r.path)]
        return found

    @property
    def writes(self):
        """Every request that could have changed something."""
        bodies = [json.loads(seen.body) for seen in self.seen if seen.path.endswith("/api/graphql")]
        mutations = [body for body in bodies if re.search(r"^\s*mutation\b", body["query"], re.M)]
        return [request for request in self.requests if request.method != "GET"] + mutations

    def answer(self, seen):
        self.seen.append(seen)
        if seen.headers["Authorization"] != f"Bearer {TOKEN}":
            return Answer({"message": "401 Unauthorized"}, 401)
        url = urlsplit(seen.path)
        body = json.loads(seen.body) if seen.body else None
        if (seen.method, url.path) == ("POST", f"{ROOT}/api/graphql"):
            return self.graph if isinstance(self.graph, Answer) else Answer(self._execute(body))
        pairs = parse_qs(url.query, keep_blank_values=True).items()
        query = {name: values if name.endswith("[]") else values[-1] for name, values in pairs}
        request = Rest(seen.method, url.path.removeprefix(f"{ROOT}/api/v4"), query, body)
        self.requests.append(request)
        self.faults += faults_of_request(request)
        answer = self.rest.get(f"{request.method} {request.path}", Answer({"message": "404 Not Found"}, 404))
        answer = answer(request) if callable(answer) else answer
        return answer if answer is None or isinstance(answer, Answer) else Answer(answer)

    def _execute(self, body):
        if len(body["query"]) > MAX_DOCUMENT_LENGTH:
            self.faults.append("the document is longer than GitLab allows")
        served = schema("gitlab-schema" if self.older else "gitlab-schema-patched")
        result = graphql.graphql_sync(
            served, body["query"], self.graph, variable_values=body["variables"], field_resolver=self._resolve
        )
        # A test makes GitLab fail by raising GraphQLError in a field. Any other error is the request's fault.
        unplanned = [e for e in result.errors or () if not (e.path and getattr(e.original_error, "planned", False))]
        self.faults += [str(error) for error in unplanned if error.path or not self.older]
        return result.formatted

    def _resolve(self, source, info, **arguments):
        if arguments:
            self.fields.append((info.field_name, arguments))
        if info.field_name not in source:
            return _filler(info.return_type.of_type) if graphql.is_non_null_type(info.return_type) else None
        value = source[info.field_name]
        try:
            return value(**arguments) if callable(value) else value
        except graphql.GraphQLError as error:
            error.planned = True
            raise


def _filler(kind):
    if graphql.is_list_type(kind):
        return []
    if graphql.is_enum_type(kind):
        return next(iter(kind.values.values())).value
    return _FILLERS.get(kind.name, "filler") if graphql.is_scalar_type(kind) else {}
