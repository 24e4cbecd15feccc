#!/usr/bin/env bash
# usage: image-archives.sh DIR [NAME...]
# Builds images (by default, all, and the launcher's) for this machine's architecture, as
# DIR/NAME/ARCH.tar. It honours MCP_BOX_FLAKE and MCP_BOX_NIXPKGS, as the launcher does.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

[[ -n ${1:-} ]] || die "usage: image-archives.sh DIR [NAME...]"
dir=$(realpath -m -- "$1")
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(image_names && echo launcher)

case $(uname -sm) in
"Linux x86_64") arch=amd64 ;;
"Linux aarch64") arch=arm64 ;;
*) die "images are built on x86_64 or aarch64 Linux" ;;
esac

override=()
[[ -z ${MCP_BOX_NIXPKGS:-} ]] || override=(--override-input nixpkgs "$MCP_BOX_NIXPKGS" --no-write-lock-file)

cd "$root"
for name in "${names[@]}"; do
	say "building $name for $arch"
	stream=$(nix --extra-experimental-features 'nix-command flakes' build --no-link --json \
		"${MCP_BOX_FLAKE:-.}#$name-image" "${override[@]}" | jq -er '.[0].outputs.out')
	mkdir -p "$dir/$name"
	"$stream" >"$dir/$name/$arch.tar"
done
