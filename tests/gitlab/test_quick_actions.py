import random
import re

import pytest
from markdown_it import MarkdownIt

from bundlegate_gitlab.quick_actions import command_line


@pytest.mark.parametrize(
    "text",
    [
        "// why\n/* how */\n/usr/bin/env\n/>\n/ 2",
        "```js\n// comment\n/close\n```",
        "~~~\n/close\n~~~",
        "````\n```\n/close\n````",
        "```\r\n<div>\r\n>>> 1 + 1\r\n/close\r\n```",
        "Code:\n\n    /close",
        "`/close`\n> /close\n- /close",
        "1. Run it:\n   ```sh\n   ls\n   ```\n\nIt prints:\n```\n/tmp\n```",
        "<details>\n<summary>Log</summary>\n\n```\n/tmp is full\n```\n</details>",
        "| a |\n|---|\n| b |\n\n```\n/tmp\n```",
        pytest.param("```\n" + "a line of a log\n" * 5000 + "/tmp\n```", id="long log"),
    ],
)
def test_code_and_paths_are_no_commands(text):
    assert command_line(text) is None


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("/close", 1),
        ("\n  /close", 2),
        ("a\n/LA\rBEL ~x", 2),
        ("```\na\n  ```` \n/merge", 4),
        ("```a```\n/merge", 2),
        ("- a\n  ```\n/merge", 3),
        (">>>\n```\n>>>\n/merge", 4),
        ("<div>\n```\n\n/merge\n```", 4),
        ("\ufeff```\n```\n/close", 3),
        ("\ufeff/close", 1),
        ("- \n   \n  ```\n/close", 4),
        ("2. a\n<source>\n1. 1.\n```\n\n/close", 6),
        ("\n\t```\n```\n/close", 4),
        ("\0```\n```\n/close\0", 3),
        ("a\n\n: b\n  ```\n/close", 5),
        ("[^1]: a\n    b\n```\n/close", 4),
        ("|-|\n> [!note]\n<source>\n> [!note]\n~~~\n```\n\n/close", 8),
    ],
)
def test_a_command_outside_code_is_found(text, line):
    assert command_line(text) == line


def test_text_that_takes_too_long_to_parse_is_refused():
    assert command_line("> ```\na\n" * 50_000 + "\n```\n/close") == 100_003


def runs_in_gitlab(text, parser):
    """GitLab looks for a command at the start of each line of the top-level paragraphs."""
    lines = text.split("\n")
    paragraphs = [token.map for token in parser.parse(text) if (token.type, token.level) == ("paragraph_open", 0)]
    return any(re.fullmatch(r"/merge( .*)?", line) for start, end in paragraphs for line in lines[start:end])


@pytest.mark.parametrize("html", [False, True])
def test_no_text_passes_in_which_a_markdown_parser_finds_a_command(html):
    parser, choose = MarkdownIt("commonmark", {"html": html}).enable("table"), random.Random(1)
    starts = ["", "", "", "", "", " ", "   ", "    ", "\t", "> ", "- ", "2. "]
    ends = ["```", "```", "````", "~~~", "```a", "``` `", "", "a", "<div>", "<!--", "-->", "a|b\n-|-", "/merge"]
    passed_in_code = 0
    for _ in range(3000):
        lines = [choose.choice(starts) + choose.choice(ends) for _ in range(choose.randint(1, 6))]
        text = "\n".join([*lines, "/merge"])
        if command_line(text) is None:
            assert not runs_in_gitlab(text, parser), text
            passed_in_code += 1
    assert passed_in_code > 300
