#!/usr/bin/env bash
# usage: stream.sh NAME:TAG TOP STORE_PATH...
# Writes an image of three layers: the files borrowed from the host, the store
# paths, and TOP's layer. The same inputs give the same bytes.
set -euo pipefail
export PATH=/usr/bin:/bin LC_ALL=C
umask 022

name=$1 top=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p host store/nix/store

pack() {
	tar --sort=name --mtime=@1 --owner=0 --group=0 --numeric-owner --hard-dereference "$@"
}

for path; do
	if [[ -d $path/host-root ]]; then
		tar -C "$path/host-root" --mode=u+w -c . | tar -C host -x --skip-old-files
	fi
	tar -C "${path%/*}" --mode=u+w --exclude=host-root -c "${path##*/}" | tar -C store/nix/store -x
done
pack -C host -cf 1.tar .
pack -C store -cf 2.tar .
cp "$top/layer.tar" 3.tar

sha256sum 1.tar 2.tar 3.tar | jq -cRn --slurpfile base "$top/config.json" \
	'$base[0] + {rootfs: {type: "layers", diff_ids: [inputs | "sha256:" + .[:64]]}}' >config.json
jq -cn --arg name "$name" \
	'[{Config: "config.json", RepoTags: [$name], Layers: ["1.tar", "2.tar", "3.tar"]}]' >manifest.json
pack --mode=644 -c 1.tar 2.tar 3.tar config.json manifest.json
