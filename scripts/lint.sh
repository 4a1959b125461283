#!/usr/bin/env bash
# scripts/lint.sh [--format] [PATH...] checks the format, then runs clang-tidy on what build/ compiles. With --format it
# only rewrites the format. PATH is a file or folder, relative to the project's root.
set -euo pipefail
cd "$(dirname "$0")/.."

# The project's format and findings are those of version 16.
tool() { command -v "$1-16" || command -v "$1" || { echo "lint: $1 is missing; run scripts/setup.sh --lint" >&2 && exit 1; }; }

format=(--dry-run --Werror)
if [[ ${1:-} == --format ]]; then
  format=(-i)
  shift
fi
(($# > 0)) || set -- bench cli cmake examples include plugins src tests
mapfile -t sources < <(find "$@" -type f -regextype posix-extended -regex '.*\.(c|cpp|cu|cuh|h|hpp)')

clang_format=$(tool clang-format)
"$clang_format" "${format[@]}" "${sources[@]}"
[[ ${format[0]} != -i ]] || exit 0

# The largest files go first, so that no core is left alone with one at the end. Device code is NVRTC's to check.
clang_tidy=$(tool clang-tidy)
root=$(sed 's/[][\.*+?^$(){}|]/\\&/g' <<<"$PWD")
headers="^$root/((bench|cli|examples|include|src|tests|plugins/(common|cpu|cuda/families|vendor))/|plugins/cuda/[^/]*$)"
mapfile -t compiled < <(ls -S "${sources[@]}" | while read -r file; do
  if grep -qF "/$file\"" build/compile_commands.json; then echo "$file"; fi
done)
((${#compiled[@]} > 0)) || { echo "lint: build/compile_commands.json lists none of these files" >&2 && exit 1; }
printf '%s\0' "${compiled[@]}" |
  xargs -0 -n 1 -P "${JOBS:-$(nproc)}" "$clang_tidy" -p build --quiet --header-filter="$headers" \
    --extra-arg=-fdelayed-template-parsing --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option
echo "lint: ${#sources[@]} files are formatted, and clang-tidy finds nothing in ${#compiled[@]}"
