#!/usr/bin/env bash
# Unpacks into DIR the Debian 12 manuals that this folder's program measures. It installs nothing.
set -euo pipefail

dir=${1:?usage: get.sh DIR}
debs=$(mktemp -d)
trap 'rm -r "$debs"' EXIT

(cd "$debs" && apt-get download apache2-doc erlang-doc git-doc libcommons-lang3-java-doc libeigen3-doc \
	libglib2.0-doc maxima-doc mkdocs-doc nodejs-doc postgresql-doc-15 python3.11-doc rust-doc sqlite3-doc)
mkdir -p "$dir"
for deb in "$debs"/*.deb; do
	dpkg-deb -x "$deb" "$dir"
done
