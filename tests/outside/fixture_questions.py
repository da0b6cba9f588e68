"""The fixture server's tools that ask their caller for something, in each era's way."""

from mcp import types

STRING = {"type": "string"}
ROOTS = {"method": "roots/list"}


def form(**properties):
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": "Please fill this in.", "requestedSchema": schema}}


def sample(prompt):
    message = {"role": "user", "content": {"type": "text", "text": prompt}}
    return {"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": 100}}


def input_required(requests, state=None):
    return types.InputRequiredResult.model_validate({"inputRequests": requests, "requestState": state})


def in_rounds(*rounds, stateful=True):
    """A tool of 2026-07-28. It repeats a round until that has all its answers."""

    async def run(context, params):
        number = int(params.request_state or 0)
        number += rounds[number].keys() <= (params.input_responses or {}).keys()
        if number < len(rounds):
            return input_required(rounds[number], str(number) if stateful else None)
        return f"state-ok: {params.input_responses}"

    return run


async def ask_what_is_declared(context, params):
    declared = context.session.client_capabilities
    possible = {"sampling": sample("Say hello."), "elicitation": NAME}
    return input_required({key: request for key, request in possible.items() if getattr(declared, key) is not None})


def eliciting(**properties):
    async def run(context, params):
        message = (params.arguments or {}).get("message", "Please fill this in.")
        schema = {"type": "object", "properties": properties}
        answer = await context.session.elicit_form(message, schema, related_request_id=context.request_id)
        return f"{answer.action}: {answer.content}"

    return run


async def ask_the_model(context, params):
    message = types.SamplingMessage(role="user", content=types.TextContent(text=params.arguments["prompt"]))
    answer = await context.session.create_message([message], max_tokens=100, related_request_id=context.request_id)
    return answer.content.text


NAME, CONFIRM = form(name=STRING), form(ok={"type": "boolean"})
SIZES = ["s", "m", "l"]
TITLED = [{"const": size, "title": size.upper()} for size in SIZES]
_IN_ROUNDS = {
    "elicitation": in_rounds({"user_name": NAME}, stateful=False),
    "sampling": in_rounds({"capital_question": sample("What is the capital of France?")}, stateful=False),
    "list_roots": in_rounds({"client_roots": ROOTS}, stateful=False),
    "request_state": in_rounds({"confirm": CONFIRM}),
    "tampered_state": in_rounds({"confirm": CONFIRM}),
    "multiple_inputs": in_rounds({"user_name": NAME, "greeting": sample("Say hello."), "client_roots": ROOTS}),
    "multi_round": in_rounds({"step1": NAME}, {"step2": form(color=STRING)}),
    "capabilities": ask_what_is_declared,
}
TOOLS = {
    **{f"test_input_required_result_{name}": run for name, run in _IN_ROUNDS.items()},
    "test_streaming_elicitation": _IN_ROUNDS["elicitation"],
    "test_sampling": ask_the_model,
    "test_elicitation": eliciting(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": eliciting(
        name={**STRING, "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
    "test_elicitation_sep1330_enums": eliciting(
        untitledSingle={**STRING, "enum": SIZES},
        titledSingle={**STRING, "oneOf": TITLED},
        legacyEnum={**STRING, "enum": SIZES, "enumNames": ["Small", "Medium", "Large"]},
        untitledMulti={"type": "array", "items": {**STRING, "enum": SIZES}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
}
