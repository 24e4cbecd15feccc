#!/usr/bin/env bash
# usage: up.sh [IMAGE...]
# Sets up an engine, Nix and the images (by default, all), and writes .dev/env. Safe to run again.
#
#   MCP_BOX_DEV_ENGINE=private   start a private engine even if another answers
#   MCP_BOX_DEV_PKGS=host        use nix/host-pkgs even if nixpkgs is reachable
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
mkdir -p .dev

# One run at a time. --close keeps the lock from the engine, which outlives the run.
[[ -v MCP_BOX_DEV_LOCKED ]] || MCP_BOX_DEV_LOCKED=1 exec flock --close .dev/lock scripts/up.sh "$@"

images=("$@")
((${#images[@]})) || mapfile -t images < <(image_names)
wants() { [[ " ${images[*]} " == *" $1 "* ]]; }

declare -A exports
# put NAME VALUE exports a variable, here and in .dev/env.
put() {
	export "$1=$2"
	exports[$1]="export $1='${2//\'/\'\\\'\'}'"
}

set_up_engine() {
	local dir
	dir=$(engines_dir)
	if [[ ${MCP_BOX_DEV_ENGINE:-} != private && ! -e $dir/docker ]] && bin/mcp-box ps >/dev/null 2>&1; then
		say "engine: using the one that answers"
		[[ -z ${DOCKER_HOST:-} ]] || put DOCKER_HOST "$DOCKER_HOST"
		return
	fi
	need dockerd:docker.io iptables:iptables ip:iproute2
	say "engine: a private Docker in $dir/docker"
	make_engines_dir
	scripts/engine.sh start "$dir/docker"
	put DOCKER_HOST "unix://$dir/docker/docker.sock"
	put MCP_BOX_TEST_NETNS "$dir/docker/netns"
}

# Sets up a single-user store, unless Nix is installed some other way.
set_up_nix() {
	local config='experimental-features = nix-command flakes'
	[[ -e /nix ]] || as_root install -d -o "$(id -u)" -g "$(id -g)" /nix
	if [[ ! -S /nix/var/nix/daemon-socket/socket ]]; then
		[[ -w /nix/store || (! -e /nix/store && -w /nix) ]] ||
			die "/nix belongs to another user; start nix-daemon, or run: sudo chown -R $(id -un) /nix"
		mkdir -p /nix/store /nix/var/nix # or Nix makes a store under $HOME, whose programs cannot run
		config+=$'\nbuild-users-group ='
	fi
	put NIX_CONFIG "$config"$'\nwarn-dirty = false'
}

nix_version() { nix --version | grep -oE '[0-9]+\.[0-9]+' | tail -n 1; }
nix_is_old() { ! printf '2.18\n%s\n' "$(nix_version)" | sort -CV; }

# Prints why the real nixpkgs cannot be used, or nothing.
nixpkgs_obstacle() {
	local rev
	rev=$(jq -r .nodes.nixpkgs.locked.rev flake.lock)
	if [[ ${MCP_BOX_DEV_PKGS:-} == host ]]; then
		echo "MCP_BOX_DEV_PKGS asks for it"
	elif nix_is_old; then
		echo "nixpkgs needs Nix 2.18, and this is $(nix_version)"
	elif ! curl -fsI -m 4 "https://github.com/NixOS/nixpkgs/archive/$rev.tar.gz" >/dev/null; then
		echo "nixpkgs cannot be reached"
	fi
}

# Installs what nix/host-pkgs borrows for the wanted images.
install_borrowed() {
	need rg:ripgrep fdfind:fd-find sqlite3:sqlite3 node:nodejs npm:npm patchelf:patchelf /usr/share/zoneinfo/UTC:tzdata
	if [[ ! -e .dev/tools/tsx/node_modules/.bin/tsx ]]; then
		say "installing tsx"
		npm install --silent --ignore-scripts --prefix .dev/tools/tsx tsx@4.23.16
	fi
	if wants python || wants dev; then
		need /usr/bin/python3:python3
		install_uv
	fi
	if wants shell || wants dev; then
		need /usr/bin/{bc:bc,dc:dc,bzip2:bzip2,ed:ed,file:file,patch:patch,ps:procps,time:time,tree:tree,xxd:xxd} \
			/usr/bin/{hexdump:bsdextrautils,unzip:unzip,xz:xz-utils,zip:zip,zstd:zstd,m4:m4}
	fi
	if wants dev; then
		need make:make g++:g++ /usr/bin/python3-config:python3-dev
	fi
	if wants browser; then
		local fonts=/usr/share/fonts/truetype
		need /usr/lib/chromium/chromium:chromium cc:gcc /usr/include/errno.h:libc6-dev \
			$fonts/liberation:fonts-liberation $fonts/dejavu/DejaVuSans.ttf:fonts-dejavu-core \
			$fonts/wqy/wqy-microhei.ttc:fonts-wqy-microhei $fonts/noto/NotoColorEmoji.ttf:fonts-noto-color-emoji
	fi
}

install_uv() {
	[[ ! -x .dev/tools/uv/bin/uv ]] || return 0
	say "installing uv"
	if have micromamba; then
		micromamba create -qy -p "$root/.dev/tools/uv" -c conda-forge uv=0.12.21 >/dev/null
	elif have uv && have uvx; then
		install -D -t .dev/tools/uv/bin "$(type -P uv)" "$(type -P uvx)"
	else
		die "the python and dev images need uv, which Debian lacks; install uv or micromamba"
	fi
}

# Puts nix/host-pkgs in the store, with a description of this host.
set_up_host_pkgs() {
	local path fingerprint copy
	[[ -w /nix/store ]] || die "nix/host-pkgs reads your Go caches, so it needs a Nix store that you own"
	echo '{"version": 2, "flakes": []}' >.dev/flake-registry.json
	put NIX_CONFIG "$NIX_CONFIG"$'\nsandbox = false\nsubstituters =\n'"flake-registry = $(nix store add-file .dev/flake-registry.json)"

	path=$(go env GOROOT)/bin:$(dirname "$(node -p process.execPath)"):$(dirname "$(type -P npm)")
	fingerprint=$(go version && node --version && dpkg-query -W bash coreutils curl git libc6 ca-certificates)
	rm -rf .dev/host-pkgs
	cp -R nix/host-pkgs .dev/host-pkgs
	go env -json GOCACHE GOMODCACHE | jq --arg path "$path" --arg fingerprint "$(short_hash "$fingerprint")" \
		--arg tools "$root/.dev/tools" '{goEnv: ., $path, $tools, $fingerprint}' >.dev/host-pkgs/host.json
	copy=$(nix-store --add .dev/host-pkgs)
	nix-store --realise "$copy" --add-root "$root/.dev/nixpkgs" >/dev/null
	put MCP_BOX_NIXPKGS "path:$copy"
}

# A git flake holds the files that git knows, as they are now: never .dev/ or bin/.
set_up_flake() {
	local path
	[[ -e .git ]] || die "this is not a git checkout; run: git init && git add ."
	path=$(jq -rn --arg root "$root" '$root | split("/") | map(@uri) | join("/")')
	# An old Nix does not decode the URL, and a new one refuses a link.
	if [[ $path != "$root" ]] && nix_is_old; then
		make_engines_dir
		path=$(engines_dir)/checkout
		ln -sfn "$root" "$path"
	fi
	put MCP_BOX_FLAKE "git+file://$path?shallow=1"
	git ls-files --others --exclude-standard '*.go' '*.nix' ':!*_test.go' | sed 's/^/    not built until you git add it: /' >&2
}

need curl:curl jq:jq git:git nix:nix-bin
say "building bin/mcp-box"
go mod download
go build -o bin/mcp-box ./launcher/cmd/mcp-box

set_up_engine
set_up_nix
set_up_flake
obstacle=$(nixpkgs_obstacle)
if [[ -z $obstacle ]]; then
	say "packages: nixpkgs, as pinned in flake.lock"
	put MCP_BOX_NIXPKGS ""
	nixpkgs=$(nix flake archive --json "$MCP_BOX_FLAKE" | jq -er .inputs.nixpkgs.path)
	put MCP_BOX_TEST_NIXPKGS_LIB "$nixpkgs/lib"
else
	say "packages: nix/host-pkgs, made of this machine's programs ($obstacle)"
	install_borrowed
	set_up_host_pkgs
fi

# shellcheck disable=SC2016 # $PATH is expanded when the file is read
printf '%s\n' "${exports[@]}" 'export PATH="$PATH:/usr/sbin:/sbin"' >.dev/env.new
mv .dev/env.new .dev/env

for name in "${images[@]}"; do
	say "building the $name image"
	bin/mcp-box build "$name"
done
say "ready: run 'source .dev/env', then bin/mcp-box"
