import pytest

from bundlegate.catalog.admission.rule_files import read_rule_files
from bundlegate.catalog.admission.verdicts import AdmissionSettings
from bundlegate.core.errors import ConfigError
from tests.catalog.admission.judging import config_of
from tests.support.rules import STAGED, TITLE, of_tools, rules_file

YAML = "x-rule: 개정-필요\ndescription: 개정 번호를 적으세요.\nrequired: [revision]\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "must be one JSON Schema"),
        ("- required: [a]", "Put several rules in its allOf"),
        ("a: [1\nb: 2", "cannot be read as YAML at line"),
        ("required: [a]\n---\nrequired: [b]", "cannot be read as YAML"),
        ("a: " + "[" * 500, "cannot be read as YAML"),
        pytest.param("#" * (2**20 + 1), "larger than 1 MiB", id="large"),
        ({"bundleId": "a", "tools": []}, "demands nothing"),
        ({"required": "title"}, "required must be of type array"),
        ({"required": ["a"], "description": 5}, "description must be of type string"),
        (of_tools({"requierd": ["title"]}), "allOf[0].requierd is not a keyword. Did you mean required?"),
        (
            {"properties": {"tool": {"items": TITLE}}},
            "tool is not a field of a manifest. Did you mean tools?",
        ),
        (of_tools({"properties": {"descripton": {"minLength": 9}}}), "Did you mean description?"),
        (of_tools({"properties": {"_meta": {"properties": {"timeoutMilis": {"maximum": 9}}}}}), "mean timeoutMillis?"),
        ({"properties": {"description": {"minLength": 9}}}, "Put the rule in properties.tools.items"),
        ({"properties": {"tools": {"allOf": [TITLE]}}}, "Put the rule in its items"),
        (TITLE | {"x-severty": "warning"}, "Did you mean x-severity?"),
        (TITLE | {"severity": "warning"}, "Did you mean x-severity?"),
        (TITLE | {"x-severity": "warn"}, "x-severity must be error or warning"),
        (TITLE | {"x-severity": None}, "x-severity must be error or warning"),
        (TITLE | {"x-rule": "two words"}, "x-rule must be a name"),
        (TITLE | {"x-rule": ["a"]}, "x-rule must be a name"),
        (TITLE | {"x-rule": "invalid-json"}, "one of bundlegate's own rules"),
        ({"pattern": "("}, "is not a regular expression"),
        ({"$ref": "other.json"}, "is never fetched"),
        ({"$ref": "#"}, "refers back to itself"),
        ({"type": "object", "$defs": {"a": TITLE}}, "$defs.a names the rule"),
        ({"not": TITLE}, "which nothing could break"),
        ({"not": {"$ref": "#/$defs/a"}, "$defs": {"a": TITLE | STAGED}}, "cannot be staged below not"),
        ({"oneOf": [TITLE | STAGED, {"required": ["a"]}]}, "cannot be staged below oneOf"),
        ({"allOf": [TITLE | STAGED], "unevaluatedProperties": False}, "below unevaluatedProperties"),
        (of_tools(TITLE | {"x-severity": "error"}) | STAGED, "enforced inside a staged rule"),
    ],
)
def test_unusable_file_is_refused_with_its_name_and_the_cause(tmp_path, content, words):
    path = rules_file(tmp_path, content, "company.yaml")
    with pytest.raises(ConfigError) as raised:
        read_rule_files([path])
    assert str(raised.value).startswith(f"The rules file {path}: ")
    assert words in str(raised.value)


def test_each_unusable_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"(?s)absent.yaml: it cannot be read: No such.*as JSON.*Is a directory"):
        read_rule_files([str(tmp_path / "absent.yaml"), rules_file(tmp_path, '{"a": 1,}'), str(tmp_path)])


@pytest.mark.parametrize("text", [YAML, "\ufeff" + YAML.replace("\n", "\r\n"), f"---\n{YAML}x-team: a\nowner: b\n"])
def test_file_is_read_as_people_save_it(tmp_path, text):
    [file] = read_rule_files([rules_file(tmp_path, text, "company.yml")])
    assert [rule[:3] for rule in file.named] == [("개정-필요", "error", "개정 번호를 적으세요.")]


def test_terms_differ_just_when_a_file_has_changed(tmp_path):
    config = config_of(rules=[rules_file(tmp_path, of_tools(TITLE | STAGED))])
    before = AdmissionSettings.by_bundle(config)
    assert AdmissionSettings.by_bundle(config) == before
    rules_file(tmp_path, of_tools(TITLE))
    assert AdmissionSettings.by_bundle(config) != before


def test_fields_of_a_company_may_look_like_the_manifest_s(tmp_path):
    own = {
        "properties": {"titles": {"type": "array"}, "titel": False, "owner": {}},
        "required": ["titles"],
    }
    [file] = read_rule_files([rules_file(tmp_path, of_tools(own | {"x-rule": "own"}))])
    assert [rule.id for rule in file.named] == ["own"]
