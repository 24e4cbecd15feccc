# shellcheck shell=bash
# Sourced by every script here.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
export PATH=$PATH:/usr/sbin:/sbin CGO_ENABLED=0

say() { echo "==> $*" >&2; }
# have PROGRAM, or have /FILE
have() { [[ $1 == /* && -e $1 ]] || command -v "$1" >/dev/null; }

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		die "this needs root, and there is no sudo: $*"
	fi
}

# short_hash TEXT
short_hash() { printf %s "$1" | sha256sum | cut -c1-12; }

# need PROGRAM:PACKAGE...: installs the Debian package of each missing program.
need() {
	local pair missing=()
	for pair; do
		have "${pair%%:*}" || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	have apt-get || die "install these first (Debian's names): ${missing[*]}"
	say "installing ${missing[*]}"
	as_root apt-get update -qq >&2 || say "some package lists could not be updated"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
		ca-certificates "${missing[@]}" >/dev/null
}

# go_tool PACKAGE@VERSION: prints the path of that tool, installing it in .dev/ once.
go_tool() {
	local name=${1%@*} dir
	name=${name##*/}
	dir=$root/.dev/tools/$name-${1#*@}
	if [[ ! -x $dir/$name ]]; then
		say "installing $1"
		GOBIN=$dir go install "$1" >&2 || return
	fi
	echo "$dir/$name"
}

crane_path() { go_tool github.com/google/go-containerregistry/cmd/crane@v0.22.1; }

check_registry() {
	[[ $1 =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$ ]] || die "$1 is not a registry in lower case, such as ghcr.io/OWNER"
}

# The names of the bundled images, one a line.
image_names() { basename -s .nix "$root"/nix/images/*.nix; }

# Where this checkout's private engines keep their data. It is outside the
# checkout because it belongs to root, and a socket's path must be short.
engines_dir() { echo "/var/lib/mcp-box-dev/$(short_hash "$root")"; }

# Anyone may enter it: each engine's socket says who can use that engine.
make_engines_dir() {
	[[ -d $(engines_dir) ]] || as_root install -d -m 755 -o "$(id -u)" "$(engines_dir)"
}

load_env() {
	[[ -f $root/.dev/env ]] || die "run make up first"
	# shellcheck source=/dev/null
	source "$root/.dev/env"
}
