#!/usr/bin/env bash
# usage: vendor-hash.sh check|write
# nix/vendor-hash is the hash of the tree that buildGoModule makes with `go mod vendor`.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
[[ ${1:-} =~ ^(check|write)$ ]] || die "usage: vendor-hash.sh check|write"

need nix:nix-bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
GOWORK=off go mod vendor -o "$work/vendor"
hash=$(nix --extra-experimental-features nix-command hash path "$work/vendor")

if [[ $1 == write ]]; then
	echo "$hash" >nix/vendor-hash
elif [[ $hash != "$(<nix/vendor-hash)" ]]; then
	die "nix/vendor-hash is stale; run make vendor-hash"
fi
