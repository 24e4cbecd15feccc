#!/usr/bin/env bash
# usage: engine.sh start|stop DIR [docker|podman|rootless]
#
# A private engine in its own network namespace, so that its firewall rules stay
# off the machine and no container has a route out.
#
#   DIR/docker.sock  its API, which is as good as root, so only the caller can use it
#   DIR/netns        its network namespace, for nsenter --net
#   DIR/pid, log     the daemon's
#   DIR/runsc        if you put gVisor there, Docker has it as a runtime
#   DIR/data         its images, which outlast a stop
#
# rootless is Docker run by the user who called sudo, or else by nobody. It needs
# Debian's rootlesskit and uidmap, and has no bridge network.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

usage="usage: engine.sh start|stop DIR [docker|podman|rootless]"
[[ $# -ge 2 && $# -le 3 && $1 =~ ^(start|stop)$ && -n $2 && ${3:-docker} =~ ^(docker|podman|rootless)$ ]] || die "$usage"
dir=$(realpath -m -- "$2")
socket=$dir/docker.sock
(($(printf %s "$socket" | wc -c) < 104)) || die "$socket is too long for a socket; choose a shorter DIR"

if ((EUID != 0)); then
	[[ $1 == stop ]] || mkdir -p "$dir"
	as_root env "MCP_BOX_ENGINE_OWNER=$EUID" "$root/scripts/engine.sh" "$1" "$dir" "${3:-docker}"
	exit
fi

id=mcp-box-$(short_hash "$dir")
run=/run/$id # short, as engines make sockets deep inside it

# Root's tests call as another user, to whom they give the socket's group. No one else has
# this one: it is above the IDs of users and of systemd's services, and below subordinate IDs.
owner=${MCP_BOX_ENGINE_OWNER:-0} group=65530

check_group_is_unused() {
	if getent group "$group" >/dev/null || [[ -n $(getent passwd | awk -F: -v group="$group" '$4 == group') ]]; then
		die "group $group is in use here, and its members could use the engine; set another in $0"
	fi
}

answers() { curl -fs -m 2 --noproxy '*' --unix-socket "$socket" http://engine/_ping >/dev/null; }

# A process ID may have been reused, so its command line is checked too.
running() { [[ -s $dir/pid ]] && grep -qsF "$run" "/proc/$(<"$dir/pid")/cmdline"; }

# Adds the step down to an ordinary user. The subordinate IDs that it needs are
# listed only in the engine's own view of /etc.
enter_rootless() {
	local user=${SUDO_USER:-nobody}
	[[ $user != root ]] || user=nobody
	need rootlesskit:rootlesskit newuidmap:uidmap
	echo "$user:2000000:65536" >"$run/subids"
	mkdir -p "$dir/data"
	chown "$user:" "$run" "$dir/data"
	owner=$user
	socket_target=$run/docker.sock
	ln -s "$socket_target" "$socket"
	# shellcheck disable=SC2016 # the inner shells expand these
	engine+=("XDG_RUNTIME_DIR=$run"
		unshare --mount sh -c 'mount --bind "$0" /etc/subuid && mount --bind "$0" /etc/subgid && exec "$@"' "$run/subids"
		setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups
		rootlesskit --state-dir "$run/kit" --copy-up /etc --copy-up /run
		sh -c 'rm -f /run/docker /run/containerd /run/xtables.lock && exec "$@"' sh)
}

# engine_command KIND sets $engine, with nothing of the caller's environment.
engine_command() {
	engine=(env -i "PATH=$PATH" "HOME=$run")
	case $1 in
	docker | rootless)
		[[ $1 == docker ]] || enter_rootless
		engine+=(dockerd --config-file "$run/daemon.json" --data-root "$dir/data" --exec-root "$run/exec"
			--pidfile "$run/pid" --containerd-namespace "$id" --containerd-plugins-namespace "$id-plugins")
		;;
	podman)
		engine+=("CONTAINERS_CONF=$run/containers.conf" "CONTAINERS_REGISTRIES_CONF=$run/registries.conf"
			podman --root "$dir/data" --runroot "$run/exec" --tmpdir "$run/tmp" --network-config-dir "$run/net")
		;;
	esac
}

configure_docker() {
	echo '{"shutdown-timeout": 1}' >"$run/daemon.json"
	engine+=(--host "unix://$socket" --group "$group")
	# With its own network stack, gVisor takes this namespace for the host's on some kernels, and refuses to start.
	[[ ! -x $dir/runsc ]] || jq -n --arg path "$dir/runsc" \
		'{"shutdown-timeout": 1, runtimes: {runsc: {$path, runtimeArgs: ["--network=none"]}}}' >"$run/daemon.json"
}

configure_rootless() {
	echo '{"shutdown-timeout": 1, "bridge": "none", "iptables": false, "ip-forward": false}' >"$run/daemon.json"
	engine+=(--host "unix://$socket_target")
}

configure_podman() {
	# Podman's default limits may be above the hard limits that it inherits.
	cat >"$run/containers.conf" <<-CONF
		[containers]
		default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=4096:4096"]
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		lock_type = "file"
		runtime = "runc" # crun refuses hosts with hybrid cgroups
	CONF
	# Docker needs no TLS for a registry on loopback; make Podman agree.
	printf '[[registry]]\nlocation = "%s"\ninsecure = true\n' 127.0.0.1 localhost >"$run/registries.conf"
	engine+=(system service --time 0 "unix://$socket")
}

close_socket() { chown "$owner:$group" "$socket" && chmod 660 "$socket"; }

start() {
	check_group_is_unused
	if running && answers; then
		[[ -L $socket ]] || close_socket
		return
	fi
	# A Docker that crashed needs its runtime files to find, and end, the containers that it left.
	if [[ $1 != docker || ! -d $run ]] || running || ! mountpoint -q "$dir/netns"; then
		stop
		mkdir -p "$dir" "$run"
		echo "$1" >"$dir/kind"
		touch "$dir/netns"
		unshare --net="$dir/netns" ip link set lo up
	fi
	rm -f "$run/pid" "$run/exec/containerd/containerd.pid" # a zombie would pass for a running daemon

	engine_command "$1"
	"configure_$1"
	(cd / && exec setsid nsenter --net="$dir/netns" "${engine[@]}") </dev/null >"$dir/log" 2>&1 &
	echo $! >"$dir/pid"
	for _ in {1..600}; do
		if answers; then
			close_socket
			return
		fi
		kill -0 $! 2>/dev/null || break
		sleep 0.1
	done
	tail -n 20 "$dir/log" >&2
	stop
	die "$1 did not start; its log is $dir/log"
}

# signal NAME: sends it to the daemon, and waits up to 20 s for that to end.
signal() {
	if running; then kill "-$1" "$(<"$dir/pid")" || true; fi
	for _ in {1..200}; do
		running || return 0
		sleep 0.1
	done
}

stop() {
	[[ -f $dir/kind ]] || return 0
	signal TERM
	signal KILL
	# Podman's containers do not end with its service.
	if [[ $(<"$dir/kind") == podman && -d $run ]]; then
		engine_command podman
		nsenter --net="$dir/netns" "${engine[@]}" rm --all --force --time 0 >>"$dir/log" 2>&1 || true
	fi
	findmnt -J -l -o TARGET |
		jq -r --arg dir "$dir" --arg run "$run" '.filesystems[].target
			| select((. + "/") | startswith($dir + "/data/", $dir + "/netns/", $run + "/"))' |
		sort -r | xargs -r -d '\n' umount --lazy
	rm -rf --one-file-system "$run" "$socket" "$dir/netns" "$dir/pid" "$dir/kind"
}

"$1" "${3:-docker}"
