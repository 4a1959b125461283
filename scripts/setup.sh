#!/usr/bin/env bash
# Installs what the build lacks on Debian 12 or later and Ubuntu 24.04 or later; with --lint, the lint tools too.
# CUDA is optional and is left to you: the build uses a toolkit that it finds.
set -euo pipefail

libraries=(libcli11-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev libpthreadpool-dev libsqlite3-dev
  libxxhash-dev nlohmann-json3-dev zlib1g-dev)

has() { command -v "$1" >/dev/null; }

if ! has apt-get; then
  echo "setup: there is no apt here, so install these yourself: g++ 12, cmake 3.25, ninja, ${libraries[*]}" >&2
  exit 0
fi

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID == 0)); then
    "${command[@]}"
  elif has sudo; then
    sudo "${command[@]}"
  else
    echo "setup: this needs root, and there is no sudo: apt-get $*" >&2
    exit 1
  fi
}

updated=false
update() {
  # One unreachable source must not stop the set-up: the installation fails if a package is really missing.
  $updated || apt_get update || true
  updated=true
}

offered() { [[ -n $(apt-cache madison "$1") ]]; }

missing=()
has g++ || missing+=(g++)
has cmake || missing+=(cmake)
has ninja || missing+=(ninja-build)
for tool in git pkgconf; do has "$tool" || missing+=("$tool"); done
for package in "${libraries[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done

if [[ ${1:-} == --lint ]]; then
  for tool in clang-format clang-tidy; do
    has "$tool-16" && continue
    offered "$tool" || update
    if offered "$tool-16"; then
      missing+=("$tool-16")
    elif ! has "$tool"; then
      missing+=("$tool")
    fi
  done
fi

if ((${#missing[@]} > 0)); then
  echo "setup: installing ${missing[*]}"
  update
  apt_get install -y --no-install-recommends "${missing[@]}"
fi
