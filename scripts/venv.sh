# shellcheck shell=bash
# Sourced by the other scripts. `use_venv run` or `use_venv dev` makes .venv ready and puts it first on PATH.
# PYTHON names the interpreter for a new environment, and BUNDLEGATE_VENV is the absolute path of another than .venv.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=${BUNDLEGATE_VENV:-$root/.venv}
python=$venv/bin/python

# uv, npm and conda-forge's Python bring their own certificate authorities. Unless they are told of the system's, they
# refuse a registry whose certificate a company has signed.
system_authorities=/etc/ssl/certs/ca-certificates.crt
if [[ -s $system_authorities ]]; then
    [[ -n ${SSL_CERT_DIR:-} ]] || export SSL_CERT_FILE=${SSL_CERT_FILE:-$system_authorities}
    export NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-$system_authorities}
fi

fail() {
    echo "$(basename -- "$0"): $*" >&2
    exit 2
}

has() {
    command -v "$1" >/dev/null
}

new_enough() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

# Every candidate on PATH, since the first can be too old, or a pyenv shim that does not run.
suitable_pythons() {
    local candidate
    if [[ -n ${PYTHON:-} ]]; then type -P "$PYTHON"; else type -aP python3 python3.{11..19} python; fi |
        while IFS= read -r candidate; do
            if new_enough "$candidate"; then echo "$candidate"; fi
        done
}

create_venv() {
    local found candidate
    found=$(suitable_pythons) || true
    if has uv && [[ -n $found || -z ${PYTHON:-} ]]; then
        # Where PATH has none, uv may know of another Python, or download one.
        candidate=${found%%$'\n'*}
        uv venv --quiet --no-project --clear --python "${candidate:->=3.11}" "$venv" && return
        fail "uv could not create $venv. It needs Python 3.11 or later."
    fi
    [[ -n $found ]] || fail "Python 3.11 or later was not found. Install it, or set PYTHON to its path."
    while IFS= read -r candidate; do
        if "$candidate" -c 'import ensurepip, venv' 2>/dev/null; then
            "$candidate" -m venv --clear "$venv" || fail "$candidate could not create $venv."
            return
        fi
    done <<<"$found"
    fail "${found%%$'\n'*} cannot create a virtual environment. Install uv, or the package python3-venv."
}

install_project() {
    local target=.
    if [[ $1 == dev ]]; then target='.[dev]'; fi
    if has uv; then
        uv pip install --quiet --python "$python" --compile-bytecode --constraint constraints.txt --editable "$target"
    else
        # An environment that uv made has no pip.
        "$python" -c 'import pip' 2>/dev/null || "$python" -m ensurepip >/dev/null || return
        "$python" -m pip install --quiet --disable-pip-version-check --no-input --compile \
            --constraint constraints.txt --editable "$target"
    fi
}

# The checkout's path counts too, because the editable install points at it.
fingerprint() {
    echo "$root" | cat - "$root/pyproject.toml" "$root/constraints.txt" | cksum
}

is_current() {
    [[ -x $python && -f $venv/installed-$1 && $(<"$venv/installed-$1") == "$(fingerprint)" ]]
}

update_venv() (
    cd "$root" || exit
    exec >&2 9<scripts/venv.sh
    # Two scripts that start together must not install into one folder at once.
    if has flock; then flock 9; fi
    if is_current "$1"; then return; fi
    new_enough "$python" || create_venv
    echo "Installing bundlegate and its dependencies into $venv"
    local wanted
    wanted=$(fingerprint)
    install_project "$1" || fail "the installation failed; the reason is above. The next run tries again."
    "$python" -m compileall -qq service generated || true
    echo "$wanted" >"$venv/installed-run"
    echo "$wanted" >"$venv/installed-$1"
)

use_venv() {
    is_current "$1" || update_venv "$1" || exit
    export PATH=$venv/bin:$PATH
}
