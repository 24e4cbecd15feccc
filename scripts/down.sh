#!/usr/bin/env bash
# Stops this checkout's private engines and deletes their data.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

dir=$(engines_dir)
if [[ -d $dir ]]; then
	for kind in docker podman; do
		"$root/scripts/engine.sh" stop "$dir/$kind"
	done
	[[ ! -d $dir/cluster ]] || "$root/scripts/cluster.sh" stop "$dir/cluster"
	as_root rm -rf --one-file-system "$dir"
	say "stopped the private engine"
fi
rm -f "$root/.dev/env"
