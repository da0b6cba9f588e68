import json

import pytest

from tests.catalog.admission.judging import faults, judge
from tests.support.manifests import manifest, tool

SECRET = "a1B2c3D4e5"
TOKENS = [
    "-----BEGIN RSA PRIVATE " + f"KEY-----\n{SECRET * 7}",
    "AKIA" + "A1B2C3D4E5" + "F6G7H2",
    f"ghp_{SECRET * 3}a1B2c3",
    f"github_pat_{SECRET * 2}a1_{SECRET * 5}",
    f"glpat-{SECRET * 2}",
    f"xoxb-1234567890-{SECRET * 2}",
    "https://hooks.slack.com/" + f"services/T12/B34/{SECRET * 3}",
    f"sk-{SECRET * 4}",
    f"sk-ant-api03-{SECRET * 9}",
    f"sk_live_{SECRET * 3}",
    f"AIza{SECRET * 3}a1B2c",
    f"eyJ{SECRET}.eyJ{SECRET}.{SECRET * 4}",
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:8])
def test_token_is_refused_in_any_field(token):
    assert faults(manifest(tool(description=f"토큰은 {token} 입니다.", meta={"note": [token]}), revision=token)) == [
        ("leaked-token", pointer) for pointer in ("/revision", "/tools/0/_meta/note/0", "/tools/0/description")
    ]


@pytest.mark.parametrize("lead", [0, 70, 85, 185, 990, 1185])
@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:8])
def test_no_part_of_a_token_is_repeated_wherever_a_text_is_cut(token, lead):
    text = " " * lead + token
    schema = {"type": "object", "properties": {text: {"type": 1}}}
    refusal = judge(manifest(tool(text, inputSchema=schema), bundle_id=text, revision=text))
    assert {"leaked-token", "bundle-id-mismatch", "invalid-schema"} <= {finding.rule for finding in refusal.findings}
    assert SECRET[:5].lower() not in repr(refusal).lower()


def test_json_escapes_hide_no_token():
    text = json.dumps(manifest(tool(description=f"Key:\n{TOKENS[2]}"))).replace("ghp_", r"\u0067hp_")
    assert faults(text.encode()) == [("leaked-token", "/tools/0/description")]
