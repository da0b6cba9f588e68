# shellcheck shell=bash disable=SC2154
# Sourced after venv.sh. After `use_venv dev`, `use_agents` installs the clients on mcp 1.x into .agents.

use_agents() (
    agents=$root/.agents
    wanted=$root/tests/outside/agents/requirements.txt
    exec >&2 9<"$root/scripts/agents.sh"
    if has flock; then flock 9; fi
    [[ -x $agents/bin/python ]] && cmp -s "$wanted" "$agents/installed" && return
    echo "Installing the clients on mcp 1.x into $agents"
    uv venv --quiet --no-project --clear --python "$python" "$agents" &&
        uv pip install --quiet --python "$agents/bin/python" --requirement "$wanted" &&
        cp "$wanted" "$agents/installed"
)
