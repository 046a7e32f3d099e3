#!/bin/sh
# Unpacks protobuf and GoogleTest from the system's package sources into a folder, unless they are
# installed. It needs no root, and changes nothing outside that folder. Without apt it does nothing,
# and the build then names what is missing.
set -eu
folder=${1:?usage: scripts/unpack_debian_packages.sh FOLDER}
mkdir -p "$folder"
command -v apt-get >/dev/null || exit 0

wanted=
has() { printf '#include <%s>\n' "$1" | ${CXX:-g++} -E -xc++ - >/dev/null 2>&1; }
has google/protobuf/stubs/common.h && command -v protoc >/dev/null || wanted="libprotobuf-dev protobuf-compiler"
has gtest/gtest.h || wanted="$wanted libgtest-dev"
[ -n "$wanted" ] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial"
cat >"$work/apt.conf" <<END
Dir::State::Lists "$work/lists";
Dir::Cache "$work";
APT::Sandbox::User "$(id -un)";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
folder=$(cd "$folder" && pwd)
cd "$work"
apt-get -c apt.conf -qq update
# shellcheck disable=SC2046,SC2086
apt-get -c apt.conf -qq download $(apt-cache -c apt.conf depends --important --recurse $wanted |
  grep -E '^(libproto|protobuf|libgtest)[^:]*$')
for package in *.deb; do dpkg-deb --extract "$package" "$folder"; done

# protoc and its libraries are to find each other here.
for file in "$folder"/usr/bin/protoc "$folder"/usr/lib/*/libprotoc.so.*.*; do
  [ ! -f "$file" ] || patchelf --set-rpath "$(dirname "$folder"/usr/lib/*/libprotoc.so.*.*)" "$file"
done
