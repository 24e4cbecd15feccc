#!/usr/bin/env bash
# Prints the path of gVisor's runsc, from Debian 13, and fetches it once. It is static, so it runs on any host.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

runsc=/var/cache/mcp-box-vm/runsc
if [[ ! -x $runsc ]]; then
	as_root rm -rf --one-file-system "$runsc.partial"
	as_root install -d -m 700 "$runsc.partial"
	as_root mmdebstrap --quiet --variant=extract --aptopt='Acquire::Check-Valid-Until "false"' \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg --include=runsc trixie "$runsc.partial/root" >&2
	as_root mv "$runsc.partial/root/usr/bin/runsc" "$runsc"
	as_root rm -rf --one-file-system "$runsc.partial"
fi
echo "$runsc"
