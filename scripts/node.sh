# shellcheck shell=bash disable=SC2154
# Sourced after venv.sh. `use_node` installs package.json's packages, and fails if Node is missing or too old.

has_node() {
    has npm && node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null
}

use_node() {
    has_node || return
    cmp -s "$root/package.json" "$root/node_modules/.installed" && return
    (cd "$root" && npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error >&2) &&
        cp "$root/package.json" "$root/node_modules/.installed"
}
