"""The manual's examples that have a test of their own: by page, how the block starts, and that test."""

_DOCS = "tests/project/test_docs.py::"
_DESKTOP = "tests/cli/init/test_from_client.py::"
_PYTHON = "tests/toolservice/test_python_page.py::"
_SPRING = "tests/toolservice/test_spring.py::"
_CONTRACT = "tests/contract/test_next_version.py::test_field_is_published_and_a_rule_is_staged_and_then_enforced"

OWN_TESTS = {
    "changing-the-contract.md": {
        "schema=": _DOCS + "test_contract_owner_sees_a_witness",
        '{\n  "properties"': _CONTRACT,
    },
    "ci.md": {
        "name: manifest": _DOCS + "test_ci_recipe_fails_only_a_harmful_request",
        "manifest:": _DOCS + "test_ci_recipe_fails_only_a_harmful_request",
        "git worktree": _DOCS + "test_ci_recipe_for_several_files_sees_a_change_in_a_part",
    },
    "deployment.md": {"podman": _DOCS + "test_installation_steps_apply_the_image_and_the_secret"},
    "desktop.md": {
        "bundlegate init --from": _DESKTOP + "test_manuals_steps_put_a_clients_servers_behind_the_gateway",
        '{"mcpServers"': _DESKTOP + "test_manuals_steps_put_a_clients_servers_behind_the_gateway",
    },
    "diff.md": {"compatible  wiki_search": _DOCS + "test_example_change_is_what_diff_prints"},
    "fuzz.md": {"server-error": _DOCS + "test_example_fault_is_what_fuzz_prints"},
    "guards.md": {"cases:": "tests/cli/check/test_guards.py::test_cases_of_the_manual_pass_under_its_guards"},
    "guards.ko.md": {"": _DOCS + "test_korean_page_has_the_same_structure_and_examples"},
    "python.md": {
        "from datetime": _PYTHON + "test_five_tools_work_through_a_gateway_and_pass_check_and_diff",
        "python stock.py": _PYTHON + "test_five_tools_work_through_a_gateway_and_pass_check_and_diff",
        "from decimal": _PYTHON + "test_models_progress_and_the_key_work_through_a_gateway",
        "from bundlegate.toolservice import Assertions": _PYTHON + "test_service_knows_its_caller_by_the_assertion",
        "import asyncio": _PYTHON + "test_program_of_the_last_release_keeps_working",
    },
    "tool-service.md": {
        "POST ": _DOCS + "test_example_call_is_what_a_service_gets",
        "HTTP/1.1": _DOCS + "test_example_event_stream_is_read",
        "@RestController": _SPRING + "test_documented_controller_answers_the_documented_call",
        "@Component": _SPRING + "test_documented_class_accepts_only_the_gateways_assertion_for_this_service",
        "curl": _SPRING + "test_documented_controller_answers_the_documented_call",
        "bundlegate check manifest.json": _SPRING + "test_documented_steps_before_a_deployment_pass",
    },
    "tool-service.ko.md": {"": _DOCS + "test_korean_page_has_the_same_structure_and_examples"},
    "tutorial.md": {"": "tests/project/test_tutorial.py::test_each_step_prints_what_the_page_shows"},
    "validation.md": {"Invalid arguments": _DOCS + "test_example_refusal_is_what_a_model_reads"},
}
