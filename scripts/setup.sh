#!/usr/bin/env bash
# Installs what the build lacks on Debian 12 or later and Ubuntu 24.04 or later; with --lint, the lint tools too,
# with --python, what a virtual environment and an extension need; with --arm, a cross compiler and an emulator; and
# with --hip, AMD's compilers for the tests, where they can be had.
# CUDA is optional and is left to you: the build uses a toolkit that it finds.
set -euo pipefail
cd "$(dirname "$0")/.."

libraries=(libcli11-dev libeigen3-dev libfmt-dev libgmock-dev libgtest-dev libhwy-dev libprotozero-dev
  libbz2-dev liblzma-dev libmagic-dev libsqlite3-dev libsqlitecpp-dev libxxhash-dev libyaml-dev nlohmann-json3-dev zlib1g-dev)

has() { command -v "$1" >/dev/null; }

if ! has apt-get; then
  echo "setup: there is no apt here, so install these yourself: g++ 12, cmake 3.25, ninja, Boost 1.75, ${libraries[*]}" >&2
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

# Boost.PFR came with 1.75, and Debian 12's usual Boost is older.
if [[ ! -e /usr/include/boost/pfr.hpp ]]; then
  offered libboost-dev || update
  if [[ $(apt-cache madison libboost-dev) =~ \|\ +1\.74 ]]; then missing+=(libboost1.81-dev); else missing+=(libboost-dev); fi
fi

# want TOOL VERSION... asks for the first of these versions that is offered, else for any.
want() {
  for version in "${@:2}"; do
    has "$1-$version" && return
    offered "$1" || update
    offered "$1-$version" && missing+=("$1-$version") && return
  done
  has "$1" || missing+=("$1")
}

# The format is that of version 16. clang-tidy 22 takes half the time of earlier ones.
if [[ ${1:-} == --lint ]]; then
  want clang-format 16
  want clang-tidy 22 16
fi

if [[ ${1:-} == --python ]]; then
  python3 -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    missing+=(python3-dev python3-venv)
fi

if [[ ${1:-} == --arm ]]; then
  has aarch64-linux-gnu-g++ || missing+=(g++-aarch64-linux-gnu)
  has qemu-aarch64 || missing+=(qemu-user)
fi

# hipRTC 6.3 does not know gfx950, for which the tests use clang.
if [[ ${1:-} == --hip && $(uname -m) == x86_64 ]]; then
  for package in clang-22:clang-22 lld-22:ld.lld-22 llvm-22:llvm-objdump-22; do
    has "${package#*:}" && continue
    offered "${package%:*}" || update
    if offered "${package%:*}"; then missing+=("${package%:*}"); fi
  done
  if [[ ! -e .deps/hip/c++ ]] && has micromamba; then
    echo "setup: installing hipRTC in .deps/hip"
    if micromamba create -q -y -p "$PWD/.deps/hip" -c conda-forge hip-runtime-amd=6.3.3 'rocm-device-libs>=6.4' >/dev/null; then
      mkdir .deps/hip/c++ && ln -s ../lib/libstdc++.so.6 ../lib/libgcc_s.so.1 .deps/hip/c++
    else
      rm -rf .deps/hip && echo "setup: going on without hipRTC" >&2
    fi
  fi
fi

# oneDNN 3 is optional, as the CPU's peer. Where apt has only version 2, micromamba can bring it.
if [[ ! -e .deps/onednn && ! -e /usr/include/oneapi/dnnl/dnnl_common.h ]]; then
  if [[ $(apt-cache madison libdnnl-dev) =~ \|\ +3\. ]]; then
    missing+=(libdnnl-dev)
  elif has micromamba; then
    echo "setup: installing oneDNN in .deps/onednn"
    micromamba create -q -y -p "$PWD/.deps/onednn" -c conda-forge 'onednn=3.*=omp*' >/dev/null ||
      { rm -rf .deps/onednn && echo "setup: going on without oneDNN" >&2; }
  fi
fi

if ((${#missing[@]} > 0)); then
  echo "setup: installing ${missing[*]}"
  update
  apt_get install -y --no-install-recommends "${missing[@]}"
fi
