"""Answers a GraphQL document from a test's values. It needs no schema; `graph_spec` judges it where there is one."""

import json
import re

import graphql

# What GitLab 18.7 lacks, as a pattern of the request's JSON, and how GitLab says so.
_NEWER = {
    "conflictStatus": "Field 'conflictStatus' doesn't exist on type 'MergeRequest'",
    "stats: diffStatsSummary": "Field 'diffStatsSummary' doesn't exist on type 'Commit'",
    "CommitOrder": "CommitOrder isn't a defined input type (on $order)",
    "duoWorkflowWorkflows.*webUrl": "Field 'webUrl' doesn't exist on type 'DuoWorkflow'",
    "securityScanProfileAttach": "Field 'securityScanProfileAttach' doesn't exist on type 'Mutation'",
    '"statusWidget"': "Variable $input was provided invalid value for statusWidget (Field is not defined on the input)",
}
# For a field that is never null in GitLab, and that the test left out.
_FILLERS = {
    "errors": [],
    "vulnerabilities": [],
    **dict.fromkeys(["allowFailure", "autoMergeEnabled", "confidential", "conflicts", "draft", "mergeOngoing"], False),
    **dict.fromkeys(["hasPreviousPage", "resolvable", "resolved", "squash", "system"], False),
    **dict.fromkeys(["squashOnMerge", "squashReadOnly"], False),
    **dict.fromkeys(["createdAt", "updatedAt", "sourceBranch", "targetBranch", "messageType"], "filler"),
}


class Execution:
    """One request and its `reply`. With `older`, a request that GitLab 18.7 would not know is refused."""

    def __init__(self, body, root, *, older):
        self.body, self.older = body, older
        self.fields = []
        """Each field that was resolved with arguments, as (name, arguments)."""
        self.values = {}
        """What the test gave for each path of the reply: a value, or the GraphQLError that it raised."""
        definitions = graphql.parse(body["query"], no_location=True).definitions
        [operation] = [each for each in definitions if isinstance(each, graphql.OperationDefinitionNode)]
        self._fragments = {each.name.value: each for each in definitions if each is not operation}
        defaults = [each for each in operation.variable_definitions or () if each.default_value]
        self._variables = {
            each.variable.name.value: graphql.value_from_ast_untyped(each.default_value) for each in defaults
        } | body["variables"]
        unknown = [message for part, message in _NEWER.items() if older and re.search(part, json.dumps(body))]
        self._errors = [{"message": message} for message in unknown]
        self.reply = {} if unknown else {"data": self._complete(root, [operation], ())}
        if self._errors:
            self.reply["errors"] = self._errors

    def _complete(self, value, nodes, path):
        selections = [each for node in nodes if node.selection_set for each in node.selection_set.selections]
        if value is None or not selections:
            return value
        if isinstance(value, list):
            return [self._complete(item, nodes, (*path, index)) for index, item in enumerate(value)]
        by_key = {}
        for field in self._selected(selections, value.get("__typename")):
            by_key.setdefault((field.alias or field.name).value, []).append(field)
        return {
            key: self._complete(self._resolve(value, fields[0], (*path, key)), fields, (*path, key))
            for key, fields in by_key.items()
        }

    def _selected(self, selections, typename):
        for node in selections:
            conditions = {each.name.value: self._arguments(each)["if"] for each in node.directives or ()}
            if conditions.get("skip") or not conditions.get("include", True):
                continue
            if isinstance(node, graphql.FieldNode):
                yield node
                continue
            fragment = self._fragments[node.name.value] if isinstance(node, graphql.FragmentSpreadNode) else node
            if typename in (None, fragment.type_condition.name.value):
                yield from self._selected(fragment.selection_set.selections, typename)

    def _resolve(self, source, field, path):
        name, arguments = field.name.value, self._arguments(field)
        if arguments:
            self.fields.append((name, arguments))
        value = source.get(name, _FILLERS.get(name))
        try:
            self.values[path] = value(**arguments) if callable(value) else value
        except graphql.GraphQLError as error:
            self._errors.append({"message": error.message, "path": list(path)})
            self.values[path] = error
            return None
        return self.values[path]

    def _arguments(self, node):
        pairs = (
            (each.name.value, graphql.value_from_ast_untyped(each.value, self._variables))
            for each in node.arguments or ()
        )
        return _without_unset(dict(pairs))


def _without_unset(value):
    """An argument or an input field whose variable was not sent counts as left out."""
    if isinstance(value, list):
        return [_without_unset(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_unset(item) for key, item in value.items() if item is not graphql.Undefined}
    return value
