#!/usr/bin/env bash
# usage: unpack-aarch64.sh DIRECTORY PACKAGE...
# Unpacks this distribution's arm64 packages, and what they depend on, into a sysroot. Nothing is
# installed, and this machine's own package lists stay as they are.
set -euo pipefail
root=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work"/{lists,archives}/partial "$root"
touch "$work/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$work"
  -o Dir::State::Lists="$work/lists" -o Dir::State::status="$work/status" -o Debug::NoLocking=1)
"${apt[@]}" update || echo "some package lists could not be read; going on with the others" >&2
"${apt[@]}" install --yes --download-only --no-install-recommends "$@"
for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done

# An absolute link would lead to this machine's own file.
find "$root" -type l -lname '/*' | while read -r link; do
  ln -sfnr "$root$(readlink "$link")" "$link"
done
