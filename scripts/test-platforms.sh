#!/usr/bin/env bash
# usage: test-platforms.sh [PLATFORM...]
# Runs part of the end-to-end suite on each platform, by default all, as an ordinary user. See docs/testing.md.
#
#   MCP_BOX_DEV_KEEP=1   leave the machines running, and use them again the next time
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"

# Each list shares a machine, and runs beside the others. SELinux is permissive until its own platforms.
on_apparmor=(docker rootless-docker podman podman-no-cpu podman-keep-id)
on_selinux=(vm selinux-docker selinux-podman)
all=("${on_apparmor[@]}" "${on_selinux[@]}" gvisor)
wanted=("${@:-${all[@]}}")
for platform in "${wanted[@]}"; do
	[[ " ${all[*]} " == *" $platform "* ]] || die "there is no platform $platform; there are: ${all[*]}"
done

# What every engine must get right, and a shorter list for a variant of one that has passed.
short='Walls|VerifyPassesOrNamesWhatIsUnenforced'
usual="$short|TheGuestOutlivesEachLimit|AGrantThatCannotBeUsedIsNamed|GitWorksInAFolderOfAnotherOwner|NoKeysDetach"
usual+='|HiddenPathsCannotBeReached|RawTCPWithHalfClose|OfficialClientCallsATool|StateOutlastsItsSandbox'
# What the launcher and the guest decide, whichever engine runs them.
once='ProtectedPaths|MountsAreReadOnlyUntilGranted|OtherNamesAndPortsFail|SecretsReachOnlyTheServer'

load_env
work=/var/tmp/mcp-box-platforms-$(short_hash "$root")
mkdir -m 755 "$work" 2>/dev/null || [[ -O $work && ! -L $work ]] || die "$work is another user's; remove it"
install -d -m 755 "$work/bin"

clean_up() {
	[[ -z ${MCP_BOX_DEV_KEEP:-} ]] || return 0
	scripts/vm/machine.sh stop "$work/apparmor"
	scripts/vm/machine.sh stop "$work/selinux"
	[[ ! -d $work/gvisor ]] || scripts/engine.sh stop "$work/gvisor"
	as_root rm -rf --one-file-system "$work"
}
trap clean_up EXIT

prepare() {
	say "building the suite and its images"
	need docker:docker.io mkfs.ext4:e2fsprogs /usr/lib/openssh/sftp-server:openssh-sftp-server
	need qemu-system-x86_64:qemu-system-x86 ssh:openssh-client # here, since apt serves one machine at a time
	scripts/vm/build.sh >/dev/null
	go build -o "$work/bin/mcp-box" ./launcher/cmd/mcp-box
	go test -c -tags platforms -o "$work/bin/suite" ./tests/e2e
	docker save "mcp-box-guest:$(<VERSION)" >"$work/bin/guest.tar"
	[[ ! -e $work/payload.img ]] || return 0
	mkdir -p "$work/payload"
	for image in shell node; do
		docker save "mcp-box-$image:$(<VERSION)" >"$work/payload/$image.tar"
	done
	mkfs.ext4 -q -d "$work/payload" "$work/payload.img" 2G >/dev/null
}

# as USER SCRIPT runs a script on the machine of this list, in a login session.
as() { "$machine/bin/ssh" "$1@machine" bash -eu <<<"$2"; }

# load USER ENGINE IMAGE...
load() {
	local image
	as "$1" "$2 load -q -i /opt/suite/guest.tar" >/dev/null
	for image in "${@:3}"; do
		as "$1" "$2 image inspect mcp-box-$image:$(<VERSION) &>/dev/null || $2 load -q -i /payload/$image.tar" >/dev/null
	done
}

# suite_command BIN TESTS VARIABLE=VALUE... prints the command for the suite in the folder BIN.
suite_command() {
	local bin=$1
	shift
	printf '%q ' env MCP_BOX_TEST_STRICT=1 MCP_BOX_TEST_IMAGES='guest shell' \
		"MCP_BOX_TEST_BIN=$bin/mcp-box" "${@:2}" "$bin/suite" -test.short -test.parallel 1 -test.timeout 40m -test.v -test.run "^Test($1)\$"
}

# suite USER TESTS VARIABLE=VALUE... runs it on the machine. The launcher has to find the engine by itself.
suite() { as "$1" "$(suite_command /opt/suite "${@:2}")"; }

# suite_here TESTS VARIABLE=VALUE... runs it on this host. Root's suite calls as another user.
suite_here() { (cd "$work" && eval "$(suite_command "$work/bin" "$@")"); }

test_docker() {
	load dock docker shell
	suite dock "$usual|$once|AppArmorConfinesTheSandbox"
}

test_rootless-docker() {
	as root 'loginctl enable-linger rootless'
	# shellcheck disable=SC2016 # the machine's shell expands it
	as rootless 'PATH=$PATH:/usr/share/docker.io/contrib:/usr/sbin dockerd-rootless-setuptool.sh install --force' >&2
	load rootless docker shell
	suite rootless "$usual" MCP_BOX_TEST_ENGINE=rootless
}

# restart_podman DELEGATED SETTING gives the user's Podman these controllers, and a line of containers.conf.
restart_podman() {
	as root "mkdir -p /etc/systemd/system/user@1002.service.d /usr/share/host-secrets
		printf '[Service]\nDelegate=\nDelegate=$1\n' >/etc/systemd/system/user@1002.service.d/test.conf
		printf '[containers]\n$2\n' >/etc/containers/containers.conf
		echo subscription >/usr/share/host-secrets/key # as on Fedora
		echo /usr/share/host-secrets:/run/secrets >/etc/containers/mounts.conf
		systemctl daemon-reload; loginctl enable-linger pod; systemctl restart user@1002"
}

podman_suite() {
	as pod 'systemctl --user start podman.socket'
	load pod podman shell
	suite pod "$@" MCP_BOX_TEST_ENGINE=rootless
}

test_podman() {
	restart_podman 'cpu memory pids' ''
	podman_suite "$usual|PodmansOwnMountsStayOut|DoctorSaysHowToStartPodman"
}

test_podman-no-cpu() {
	restart_podman 'memory pids' ''
	podman_suite "$short" MCP_BOX_TEST_UNENFORCED=cpus
}

test_podman-keep-id() {
	restart_podman 'cpu memory pids' 'userns = "keep-id"'
	podman_suite "$short|StateOutlastsItsSandbox"
}

# The launcher runs here, as it does beside Docker Desktop or Colima.
test_vm() {
	load dock docker shell
	rm -f "$work/forwarded.sock"
	"$machine/bin/ssh" -N -L "$work/forwarded.sock:/run/docker.sock" dock@machine &
	until [[ -S $work/forwarded.sock ]]; do
		kill -0 $!
		sleep 1
	done
	((EUID != 0)) || chown nobody "$work/forwarded.sock" # whom root's suite then calls as; ssh needs a user with a name
	local status=0
	suite_here AnEngineInAVirtualMachine "DOCKER_HOST=unix://$work/forwarded.sock" "MCP_BOX_TEST_MACHINE=$machine" || status=$?
	kill $!
	return "$status"
}

# The usual tests work in a folder that is labelled, as a user's would be by then.
selinux_suite() {
	as "$1" 'mkdir -p labelled; chcon -R -t container_file_t labelled'
	as root 'setenforce 1'
	suite "$1" "$short|StateOutlastsItsSandbox|HiddenPathsCannotBeReached|SELinux.*" "TMPDIR=/home/$1/labelled" "${@:2}"
}

test_selinux-docker() {
	as root "setenforce 0; mkdir -p /etc/docker; echo '{\"selinux-enabled\": true}' >/etc/docker/daemon.json"
	as root 'systemctl try-restart docker.service'
	load dock docker shell node
	selinux_suite dock
}

test_selinux-podman() {
	as root 'setenforce 0; loginctl enable-linger pod'
	load pod podman shell node
	# Debian's policy lets no container use the pipes of a service that has all categories.
	as pod 'systemctl --user -q is-active engine || systemd-run --user -q -u engine -p Delegate=yes runcon -l s0 podman system service -t 0'
	selinux_suite pod MCP_BOX_TEST_ENGINE=rootless
}

test_gvisor() {
	local image
	[[ -e $work/gvisor/runsc ]] || install -D "$(scripts/vm/runsc.sh)" "$work/gvisor/runsc"
	scripts/engine.sh start "$work/gvisor"
	for image in bin/guest payload/shell; do
		docker -H "unix://$work/gvisor/docker.sock" load -q -i "$work/$image.tar" >/dev/null
	done
	suite_here GVisor "DOCKER_HOST=unix://$work/gvisor/docker.sock"
}

# run_each PLATFORM... goes on after a failure, and fails at the end.
run_each() {
	local platform began failed=0
	for platform; do
		began=$SECONDS
		"test_$platform" &>"$work/$platform.log" & # in a job, where a failing command still ends it
		if wait $!; then
			say "$platform: passed $(grep -c '^--- PASS' "$work/$platform.log") tests in $((SECONDS - began)) s"
		else
			grep -v '^=== ' "$work/$platform.log" >&2 || true
			say "$platform: FAILED"
			failed=1
		fi
	done
	return "$failed"
}

# run_list MACHINE PLATFORM... runs those that are wanted.
run_list() {
	local machine=$work/$1 platform these=()
	for platform in "${@:2}"; do
		[[ " ${wanted[*]} " != *" $platform "* ]] || these+=("$platform")
	done
	((${#these[@]})) || return 0
	if [[ $1 != host ]]; then
		say "starting the machine with $1"
		as root true 2>/dev/null || scripts/vm/machine.sh start "$machine" "$1" "$work/payload.img"
		tar -C "$work/bin" -c . | "$machine/bin/ssh" root@machine 'mkdir -p /opt/suite && tar -C /opt/suite -x'
	fi
	run_each "${these[@]}"
}

prepare
run_list apparmor "${on_apparmor[@]}" &
jobs=($!)
run_list selinux "${on_selinux[@]}" &
jobs+=($!)
run_list host gvisor &
jobs+=($!)
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
((status == 0)) || die "some platforms failed"
say "all passed in $((SECONDS / 60)) minutes"
