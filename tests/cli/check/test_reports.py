import json
from collections import Counter

import pytest

from bundlegate.catalog.admission.rule_table import RULES
from bundlegate.cli.inputs import UnusableInput, read_input
from tests.cli.check.running import check, clean, findings, found_in, taking, text_of
from tests.support.needs import EXAMPLES

KEYS = {"rule", "severity", "pointer", "tool", "message"}


def written(tmp_path, text):
    path = tmp_path / "m.json"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_columns_count_characters(tmp_path, bom, newline):
    lines = [
        '{"revision": "판😀", "bundleId": 1, "tools": [',
        '  {"description": "설명 \\"}", "name": "a", "name": "a b", "_meta": {},',
        '   "inputSchema": {"type": "object", "properties": {"주/소": {}, "\\uc8fc~": true}}}]}',
    ]
    found = findings(written(tmp_path, bom + newline.join(lines)))
    assert [(finding["rule"], finding["line"], finding["column"]) for finding in found] == [
        ("wrong-type", 1, lines[0].index('"bundleId') + 1),
        ("invalid-name", 2, lines[1].rindex('"name') + 1),
        ("missing-field", 2, lines[1].index('"_meta') + 1),
        ("unportable-property", 3, lines[2].index('"주/소') + 1),
        ("boolean-schema", 3, lines[2].index('"\\uc8fc') + 1),
        ("unportable-property", 3, lines[2].index('"\\uc8fc') + 1),
    ]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('\ufeff{\r\n "가나": NaN}', (2, 8)),
        ('{"tools": [],\n}', (2, 1)),
        ('{"가": 1 "b": 2}', (1, 9)),
        ('{"a": 1}\n x', (2, 2)),
        ('{"tools": [\n{"가":\n', (2, 6)),
        ("", (1, 1)),
        ('{"tools": [\n{"a": "가"}]}'.encode("cp949"), (2, 8)),
    ],
)
def test_text_that_is_not_json_is_a_finding_with_its_place(tmp_path, text, place):
    path = written(tmp_path, text)
    [finding] = findings(path)
    assert (finding["rule"], (finding["line"], finding["column"])) == ("invalid-json", place)
    assert check(path).exit_code == 1


def test_json_has_a_place_only_for_a_file(tmp_path):
    text = text_of(clean("a.b"))
    assert [set(finding) for finding in findings("-", input=text)] == [KEYS]
    assert [set(finding) for finding in findings(written(tmp_path, text))] == [KEYS | {"line", "column"}]


def test_repeats_of_a_warning_are_grouped_but_json_lists_them_all():
    text = text_of(*(clean(f"a.{n}") for n in range(30)))
    for form in ("text", "github"):
        report = check("-", "--format", form, input=text).stdout
        assert report.count("unportable-name") == 1
        assert "30 times" in report
        assert "25 more" in report
    assert len(findings("-", input=text)) == 30


def test_report_is_bounded_and_says_what_it_leaves_out():
    run = check("-", "--format", "json", input=text_of(*(clean(f"a.{n}") for n in range(1005)), clean(titel="A")))
    rules = Counter(finding["rule"] for finding in json.loads(run.stdout)["findings"])
    assert rules == {"unportable-name": 1000, "misspelt-field": 1}
    assert "1005 warnings of unportable-name" in run.stderr
    rules = Counter(rule for rule, _ in found_in(*(clean(f"a.{n}", description="") for n in range(1005))))
    assert rules == {"blank-description": 1000, "too-many-faults": 1}


def test_github_annotation_escapes_its_properties_and_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a,b%.json").write_text(text_of(clean("50%0A")), encoding="utf-8")
    [line] = check("a,b%.json", "--format", "github").stdout.splitlines()
    assert line.startswith("::error file=a%2Cb%25.json,line=1,col=33,title=invalid-name::")
    assert "(50%250A)" in line


@pytest.mark.parametrize("form", ["text", "json", "github"])
def test_words_of_a_manifest_stay_data(form):
    words = "[/red][bold]:smile:\x1b[2J\x9b\u202e\r\n::stop-commands::x ###[error]x" + " ::add-mask::x" * 9
    text = text_of(clean(words, inputSchema=taking({words: True})))
    report = check("-", "--format", form, input=text).stdout
    assert "[/red][bold]:smile:" in report
    assert "##[" not in report
    for line in report.split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith(("::stop", "::add"))
    if form == "json":
        assert json.loads(report)["findings"][0]["tool"] == words[:200]


@pytest.mark.parametrize("form", ["text", "json", "github"])
def test_absolute_endpoint_draws_a_note_that_does_not_fail(form):
    run = check("-", "--strict", "--format", form, input=text_of(clean(endpoint="https://example.com/a")))
    assert run.exit_code == 0
    assert "cannot be judged without --config" in run.output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "exactly one"),
        (["absent.json"], "absent.json cannot be read"),
        (["-", "--ignore", "type-lists"], "Did you mean type-list?"),
        (["-", "--ignore", "invalid-name"], "Only a warning"),
        (["--explain", "zzz"], "no rule 'zzz'"),
        (["--config", "-", "--bundle-id", "a"], "go with SOURCE"),
        (["--config", EXAMPLES / "valid" / "minimal.json"], "minimal.json cannot be used"),
    ],
)
def test_unusable_input_exits_2_and_names_the_cause(arguments, cause):
    run = check(*arguments, input="[]")
    assert (run.exit_code, run.stdout) == (2, "")
    assert cause in run.stderr


@pytest.mark.parametrize("form", ["text", "json", "github"])
def test_rule_that_the_table_lacks_is_still_reported(monkeypatch, form):
    monkeypatch.delitem(RULES, "blank-description")
    run = check("-", "--format", form, input=text_of(clean("a", description=" "), clean("b", description=" ")))
    assert (run.exit_code, run.stdout.count("blank-description")) == (1, 2)


def test_closed_standard_input_is_unusable(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(UnusableInput, match="closed"):
        read_input("-")
