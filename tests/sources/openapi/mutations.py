"""Damages a document at random."""

from decimal import Decimal

from bundlegate.core.jsontext import pointer

JUNK = [None, True, False, 0, -1, 10**30, Decimal("1E+400"), Decimal("0.5"), "", "{", "#", "*/*", "é\n", "null"]
JUNK += [[], {}, [[]], [None], [{}], ["a", "a"], {"a": None}, {"$ref": "#"}, {"$ref": 1}, {"$ref": "//["}]
JUNK += ["array", "object", "file", "binary", "body", "formData", "path", "querystring", "deepObject"]
KEYS = ["$ref", "$id", "$anchor", "$dynamicRef", "allOf", "oneOf", "anyOf", "not", "items", "properties", "required"]
KEYS += ["type", "enum", "const", "default", "example", "examples", "discriminator", "nullable", "readOnly", "pattern"]
KEYS += ["additionalProperties", "patternProperties", "dependencies", "minimum", "multipleOf", "maxItems", "format"]
KEYS += ["schema", "content", "in", "style", "encoding", "parameters", "requestBody", "servers", "description"]


def places(value, path=()):
    for key, member in value.items() if type(value) is dict else enumerate(value if type(value) is list else ()):
        yield value, (*path, key)
        yield from places(member, (*path, key))


def copied(value):
    if type(value) is dict:
        return {key: copied(member) for key, member in value.items()}
    return [copied(item) for item in value] if type(value) is list else value


def mutated(document, random):
    document = copied(document)
    everywhere = list(places(document))
    for holder, path in random.choices(everywhere, k=random.randint(1, 8)):
        target = random.choice([random.choice(everywhere)[1], path[: random.randrange(len(path))], path[:-1]])
        link = {"$ref": "#" + pointer(target)}
        value = copied(random.choice([random.choice(JUNK), random.choice(JUNK), link, [link], link["$ref"]]))
        if type(holder) is list:
            holder[path[-1]] = value
        elif random.random() < 0.2:
            holder.pop(path[-1], None)
        else:
            holder[random.choice([path[-1], random.choice(KEYS)])] = value
    return document
