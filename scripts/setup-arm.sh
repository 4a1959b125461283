#!/usr/bin/env bash
# Unpacks Debian's libraries for aarch64 into .deps/arm, for a cross build. The system's own packages stay as they are.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$PWD/.deps/arm
[[ -e $root/complete ]] && exit 0

packages=(libcli11-dev libeigen3-dev libgmock-dev libgtest-dev libprotozero-dev libsqlite3-0 libsqlite3-dev
  libsqlitecpp-dev libxxhash-dev libyaml-dev nlohmann-json3-dev zlib1g zlib1g-dev
  libbz2-1.0 libbz2-dev liblzma5 liblzma-dev libmagic-dev '^libmagic1'
  '^libfmt([0-9]+|-dev)$' '^libhwy(1.*|-dev)$'
  "$(dpkg-query -S /usr/include/boost/pfr.hpp | cut -d: -f1)")

mkdir -p "$root/lists/partial" "$root/packages"
apt=(apt-get -q -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$root/lists"
  -o Dir::State::Status=/dev/null -o Dir::Cache::PkgCache= -o Dir::Cache::SrcPkgCache=)
"${apt[@]}" update
(cd "$root/packages" && "${apt[@]}" download "${packages[@]}")
for package in "$root"/packages/*.deb; do dpkg -x "$package" "$root"; done

# Some links name the system's own folders.
find "$root" -type l -lname '/*' | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done
rm -rf "$root/lists" "$root/packages"
touch "$root/complete"
