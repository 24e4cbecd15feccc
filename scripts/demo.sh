#!/usr/bin/env bash
# Calls a tool in a sandbox, then shows what a command in there cannot do.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
load_env
PATH=$root/bin:$PATH

workspace=$(mktemp -d)
trap 'rm -rf "$workspace"' EXIT

echo
say "an MCP client calls run_command in the shell server, with $workspace as its workspace"
mcp-box run shell -w "$workspace" <<'JSON' | jq -er 'select(.id == 2) | .result | select(.isError | not) | .content[].text'
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"demo","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"echo hello from the sandbox | tee hello.txt"}}}
JSON
say "the file is on the host, and is yours"
ls -l "$workspace/hello.txt"

# check TITLE COMMAND STATUS TEXT fails the demo unless COMMAND ends with STATUS and prints TEXT.
check() {
	local output status=0
	echo
	say "$1: mcp-box run shell -- bash -c '$2'"
	output=$(mcp-box run shell -- bash -c "$2" 2>&1 </dev/null) || status=$?
	printf '%s\n(exit %d)\n' "$output" "$status"
	[[ $status == "$3" && $output == *"$4"* ]] || die "expected exit $3 and \"$4\""
}

uid=$(id -u)
((uid != 0)) || uid=${SUDO_UID:-0}
check "the root is read-only" 'touch /etc/naughty' 1 "Read-only file system"
check "there is no network" 'curl -sS https://example.com' 6 "Could not resolve host"
check "there is no sudo" 'sudo -l' 127 "not found"
check "it runs as you" id 0 "uid=$uid"
