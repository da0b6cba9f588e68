"""Checks a GraphQL request, and the stand-in's reply to it, against GitLab's schema."""

import functools
import gzip

import graphql

from tests.support.needs import outside_data

CURRENT, OLDER = "gitlab/gitlab-schema-patched.graphql.gz", "gitlab/gitlab-schema.graphql.gz"


@functools.cache
def schema(name):
    text = gzip.decompress(outside_data(name).read_bytes()).decode()
    return graphql.build_schema(text, assume_valid=True, no_location=True)


def faults_of_execution(execution):
    """Runs the request again under the schema, on the values that the test gave. The reply must be the same."""
    result = graphql.graphql_sync(
        schema(OLDER if execution.older else CURRENT),
        execution.body["query"],
        variable_values=execution.body["variables"],
        field_resolver=lambda _, info, **__: execution.values.get(tuple(info.path.as_list())),
    )
    errors = result.errors or []
    if "data" not in execution.reply:
        refused = any(not error.path for error in errors)
        return [] if refused else [f"GitLab 18.7 takes a request that the stand-in refused: {execution.reply}"]
    if not errors and result.data != execution.reply["data"]:
        return [f"GitLab would answer {result.data}, not {execution.reply['data']}"]
    planned = {tuple(error["path"]) for error in execution.reply.get("errors", ())}
    return [str(error) for error in errors if tuple(error.path or ()) not in planned]
