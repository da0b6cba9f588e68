# shellcheck shell=bash disable=SC2154
# Sourced after venv.sh. It installs the Python programs that the tests run and whose dependencies clash with ours.

# After `use_venv dev`, `use_environment FOLDER REQUIREMENTS` keeps a virtual environment in step with its pinned
# requirements. Both paths are relative to the checkout. The environment keeps the Python that it was made with.
use_environment() (
    folder=$root/$1
    wanted=$root/$2
    exec >&2 9<"$root/scripts/environments.sh"
    if has flock; then flock 9; fi
    [[ -x $folder/bin/python ]] && cmp -s "$wanted" "$folder/installed" && return
    echo "Installing $2 into $folder"
    uv venv --quiet --no-project --clear --python "$python" "$folder" &&
        uv pip install --quiet --python "$folder/bin/python" --requirement "$wanted" &&
        cp "$wanted" "$folder/installed"
)
