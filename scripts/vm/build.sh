#!/usr/bin/env bash
# Builds the Debian machine of `make test-platforms`, unless it is cached, and prints its folder:
#
#   disk, vmlinuz   the machine; a run never changes them
#   key             logs in as root or any user of configure.sh
#
# It is Debian's unstable release, for current engines. Remove the folder to get today's.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

if ((EUID != 0)); then
	as_root "$root/scripts/vm/build.sh"
	exit
fi

packages=(
	linux-image-cloud-amd64 systemd-sysv udev dbus dbus-user-session libpam-systemd kmod iproute2 iptables nftables procps
	passwd openssh-server sshfs git apparmor docker.io docker-cli podman crun runc uidmap passt slirp4netns rootlesskit
	catatonit netavark selinux-utils policycoreutils
)
cache=/var/cache/mcp-box-vm
base=$cache/private/packages-$(short_hash "${packages[*]}")
machine=$cache/machine-$(short_hash "$base$(cat "$root/scripts/vm/configure.sh")")

[[ $(uname -m) == x86_64 ]] || die "the test machine is x86-64, and is set up by running its programs; use such a host"
need mmdebstrap:mmdebstrap mkfs.ext4:e2fsprogs ssh-keygen:openssh-client \
	/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring
mkdir -p "$cache"
install -d -m 700 "$cache/private" # an unpacked system has setuid programs, which no update reaches

if [[ ! -d $base ]]; then
	say "installing Debian for the test machine"
	rm -rf --one-file-system "$cache"/private/packages-*
	# A mirror that is a cache may serve an index past its date. The policy is only unpacked: see configure.sh.
	# shellcheck disable=SC2016 # mmdebstrap's shell expands $1
	mmdebstrap --quiet --variant=apt --aptopt='Acquire::Check-Valid-Until "false"' \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg --include="${packages[*]}" \
		--customize-hook='chroot "$1" sh -c "cd /root && apt-get download -qq selinux-policy-default"' \
		sid "$base.partial" >&2
	mv "$base.partial" "$base"
fi

if [[ ! -d $machine ]]; then
	say "setting up the test machine"
	rm -rf --one-file-system "$cache"/machine-*
	work=$machine.partial
	mkdir -m 700 "$work"
	cp -a "$base" "$work/root"
	ssh-keygen -q -t ed25519 -N '' -C '' -f "$work/key"
	cp "$work/key.pub" "$root/scripts/vm/configure.sh" "$work/root/root/"
	# shellcheck disable=SC2016 # the inner shell expands $0
	unshare --mount --net sh -c 'mount -t proc proc "$0/proc" && exec chroot "$0" bash /root/configure.sh' "$work/root" >&2
	cp "$work"/root/boot/vmlinuz-* "$work/vmlinuz"
	mkfs.ext4 -q -d "$work/root" "$work/disk" 12G >&2
	rm -rf --one-file-system "$work/root"
	chmod 755 "$work"
	mv "$work" "$machine"
fi
echo "$machine"
