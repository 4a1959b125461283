#!/usr/bin/env bash
# scripts/lint.sh [--format] [PATH...] checks the format, then runs ruff, mypy, and clang-tidy on what build/
# compiles. With --format it only rewrites the format.
# PATH is a file or folder, relative to the project's root.
set -euo pipefail
cd "$(dirname "$0")/.."

# tool NAME VERSION... gives the first of these versions that is installed, else any.
tool() {
  for version in "${@:2}"; do command -v "$1-$version" && return; done
  command -v "$1" || { echo "lint: $1 is missing; run scripts/setup.sh --lint" >&2 && exit 1; }
}

format=(--dry-run --Werror)
if [[ ${1:-} == --format ]]; then
  format=(-i)
  shift
fi
(($# > 0)) || set -- bench cli cmake examples include plugins python src tests
mapfile -t sources < <(find "$@" -type f -regextype posix-extended -regex '.*\.(c|cpp|cu|cuh|h|hpp)')

python=${PYTHON:-.deps/python/bin/python}
mapfile -t scripts < <(find "$@" -type f -name '*.py')
if ((${#scripts[@]} > 0)) && [[ ${format[0]} == -i ]]; then
  "$python" -m ruff check --quiet --select I --fix "${scripts[@]}"
  "$python" -m ruff format --quiet "${scripts[@]}"
elif ((${#scripts[@]} > 0)); then
  "$python" -m ruff format --check "${scripts[@]}"
  "$python" -m ruff check "${scripts[@]}"
  # The build's copy of the package has the extension's stub.
  [[ ${scripts[*]} != *python/strop/* ]] || "$python" -m mypy build/python/strop
  [[ ${scripts[*]} != *bench/chart.py* ]] || "$python" -m mypy bench/chart.py
fi
((${#sources[@]} > 0)) || exit 0

clang_format=$(tool clang-format 16)
"$clang_format" "${format[@]}" "${sources[@]}"
[[ ${format[0]} != -i ]] || exit 0

# It checks the units that the build compiles, most of which include a folder's sources. Device code is NVRTC's to check.
clang_tidy=$(tool clang-tidy 22 16)
root=$(sed 's/[][\.*+?^$(){}|]/\\&/g' <<<"$PWD")
headers="^$root/((bench|cli|examples|include|python|src|tests|plugins)/)"
wanted=$(printf '%s\n' "${sources[@]/#/$PWD/}")
mapfile -t units < <(sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/compile_commands.json | sort -u | while read -r unit; do
  if grep -qFx "$unit" <<<"$wanted" || grep -qsF "$wanted" "$unit"; then echo "$unit"; fi
done)
((${#units[@]} > 0)) || { echo "lint: build/compile_commands.json lists none of these files" >&2 && exit 1; }
printf '%s\0' "${units[@]}" |
  xargs -0 -n 1 -P "${JOBS:-$(nproc)}" "$clang_tidy" -p build --config-file=.clang-tidy --quiet --header-filter="$headers" \
    --extra-arg=-fdelayed-template-parsing --extra-arg=-fno-caret-diagnostics --extra-arg=-w
echo "lint: ${#sources[@]} files are formatted, and clang-tidy finds nothing in ${#units[@]} units"
