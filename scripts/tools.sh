# shellcheck shell=bash disable=SC2154
# Sourced after venv.sh and node.sh. It installs programs from conda-forge, which needs micromamba and no root.

# `from_conda_forge create FOLDER PACKAGE...` makes or replaces the folder, and `install` adds to it.
from_conda_forge() {
    if ! has micromamba; then
        echo "micromamba was not found, so these are not installed: ${*:3}" >&2
        return 1
    fi
    echo "Installing ${*:3} into $2" >&2
    micromamba "$1" --quiet --yes --override-channels --channel conda-forge --prefix "${@:2}" >&2
}

# Debian has no kube-apiserver and no Gitea, and its Node is older than the MCP conformance suite allows.
update_tools() (
    tools=$root/.tools
    exec 9<"$root/scripts/tools.sh"
    if has flock; then flock 9; fi
    if ! { has_node && has etcd && has kube-apiserver && has kustomize; }; then
        from_conda_forge create "$tools" 'nodejs>=22' etcd kubernetes-server kustomize || return
    fi
    has gitea && return
    if [[ -d $tools/conda-meta ]]; then verb=install; else verb=create; fi
    # Gitea needs only git, and conda-forge's git would hide the system's from the other tests.
    from_conda_forge "$verb" "$tools" gitea=1.25.5 --no-deps
)

# Puts .tools first on PATH, and fails if one of its programs is missing and cannot be installed.
use_tools() {
    export PATH=$root/.tools/bin:$PATH
    update_tools
}
