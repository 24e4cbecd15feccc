#!/usr/bin/env bash
# usage: machine.sh start DIR apparmor|selinux PAYLOAD | stop DIR
#
# Runs the machine of build.sh under QEMU, with no route out. What it writes is lost when it stops.
# PAYLOAD is an ext4 image, which it has at /payload.
#
#   DIR/bin/ssh   an ssh that knows it as USER@machine
#   DIR/console   its log
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

[[ ($# == 4 && $1 == start && $3 =~ ^(apparmor|selinux)$) || ($# == 2 && $1 == stop) ]] ||
	die "usage: machine.sh start DIR apparmor|selinux PAYLOAD | stop DIR"
dir=$(realpath -m -- "$2")

# A process ID may have been reused, so its command line is checked too.
running() { [[ -s $dir/pid ]] && grep -qsF "$dir/pid" "/proc/$(<"$dir/pid")/cmdline"; }

stop() { if running; then kill "$(<"$dir/pid")"; fi; }

write_ssh() {
	mkdir -p "$dir/bin"
	cat >"$dir/config" <<-CONF
		HostName 127.0.0.1
		Port $1
		IdentityFile "$dir/key"
		IdentitiesOnly yes
		BatchMode yes
		StrictHostKeyChecking no
		UserKnownHostsFile /dev/null
		LogLevel ERROR
		# The cheapest to emulate.
		KexAlgorithms curve25519-sha256
		Ciphers chacha20-poly1305@openssh.com
	CONF
	printf '#!/bin/sh\nexec %q -F %q "$@"\n' "$(type -P ssh)" "$dir/config" >"$dir/bin/ssh"
	chmod 755 "$dir/bin/ssh"
}

start() {
	local machine port kernel='root=/dev/nvme0n1 rw console=ttyS0 mitigations=off'
	local processor=(-accel 'tcg,tb-size=1024' -cpu max -smp 1)
	need qemu-system-x86_64:qemu-system-x86 ssh:openssh-client
	machine=$("$root/scripts/vm/build.sh")
	if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
		processor=(-accel kvm -cpu host -smp 2)
	fi
	[[ $1 != selinux ]] || kernel+=' lsm=selinux,capability,yama security=selinux enforcing=0'
	mkdir -p "$dir"
	as_root install -m 600 -o "$(id -u)" "$machine/key" "$dir/key"

	# The root is on NVMe, which needs no initrd. QEMU fails if the port is taken.
	for port in $(shuf -i 20000-30000 -n 5); do
		TMPDIR=/var/tmp qemu-system-x86_64 "${processor[@]}" -m 4G -nodefaults -display none -no-reboot -daemonize \
			-serial "file:$dir/console" -pidfile "$dir/pid" -kernel "$machine/vmlinuz" -append "$kernel" \
			-drive "file=$machine/disk,format=raw,if=none,id=root,snapshot=on" -device nvme,drive=root,serial=root \
			-drive "file=$2,format=raw,if=none,id=payload,readonly=on" -device virtio-blk-pci,drive=payload \
			-netdev "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22" -device virtio-net-pci,netdev=net,romfile= \
			-device virtio-rng-pci && break
	done
	write_ssh "$port"
	until "$dir/bin/ssh" -o ConnectTimeout=60 root@machine true 2>/dev/null; do
		running || die "the machine ended; its log is $dir/console"
		((SECONDS < 1800)) || die "the machine does not answer; its log is $dir/console"
		sleep 3
	done
	"$dir/bin/ssh" root@machine 'mkdir /payload && mount -o ro /dev/vda /payload'
}

"$1" "${@:3}"
