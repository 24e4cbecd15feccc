#!/usr/bin/env bash
# usage: describe-images.sh check|write
# nix/images.json is the value of nix/describe.nix, which the launcher embeds.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
[[ ${1:-} =~ ^(check|write)$ ]] || die "usage: describe-images.sh check|write"

need nix:nix-bin jq:jq
json=$(nix-instantiate --store dummy:// --eval --strict --json nix/describe.nix | jq .)

if [[ $1 == write ]]; then
	echo "$json" >nix/images.json
elif [[ $json != "$(<nix/images.json)" ]]; then
	die "nix/images.json is stale; run make generate"
fi
