#!/usr/bin/env bash
# Makes .deps/python, the environment in which the Python package is built, tested and linted.
# PyPI's PyTorch brings gigabytes of CUDA, so only conda-forge's build for the CPU is installed, where it can be had.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.deps/python
requirements=python/requirements.txt

mkdir -p .deps
exec 9>.deps/python.lock
flock 9
cmp -s "$requirements" "$prefix/requirements.txt" && exit 0

from_conda() {
  command -v micromamba >/dev/null &&
    micromamba create -q -y --no-pyc -p "$prefix" -c conda-forge python=3.12 pip 'pytorch>=2.10=cpu_generic*' >/dev/null
}

if [[ ! -x $prefix/bin/pip ]]; then
  echo "setup: installing Python's packages in .deps/python"
  if ! from_conda; then
    echo "setup: a CPU build of PyTorch needs micromamba and conda-forge; without it, PyTorch's tests will skip" >&2
    rm -rf "$prefix"
    scripts/setup.sh --python
    python3 -m venv "$prefix"
  fi
fi
PIP_ROOT_USER_ACTION=ignore "$prefix/bin/python" -m pip install --quiet --no-compile -r "$requirements"
cp "$requirements" "$prefix/requirements.txt"
