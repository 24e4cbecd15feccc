#!/usr/bin/env bash
# Runs once in the test machine's root, on the host. The same disk boots with AppArmor or with SELinux.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin
cd /root

# put FILE LINE...
put() {
	mkdir -p "${1%/*}"
	printf '%s\n' "${@:2}" >"$1"
}

# A user for each kind of engine, so that none finds another's.
useradd --create-home --uid 1000 --shell /bin/bash --groups docker dock
useradd --create-home --uid 1001 --shell /bin/bash rootless
useradd --create-home --uid 1002 --shell /bin/bash pod
put /etc/ssh/sshd_config.d/test.conf 'AuthorizedKeysFile /etc/ssh/key.pub' 'LoginGraceTime 0' 'MaxStartups 100'
install -m 644 key.pub /etc/ssh/key.pub

ln -s /usr/bin/docker /usr/share/docker.io/contrib/docker # where the rootless set-up looks for it

put /etc/hostname machine
put /etc/hosts '127.0.0.1 localhost machine'
put /etc/fstab '/dev/nvme0n1 / ext4 defaults 0 0'
put /etc/systemd/network/qemu.network '[Match]' 'Name=en* eth*' '[Network]' 'Address=10.0.2.15/24'
# Emulation is slow.
put /etc/systemd/system.conf.d/slow.conf '[Manager]' DefaultTimeoutStartSec=900 DefaultDeviceTimeoutSec=900
put /etc/systemd/user.conf.d/slow.conf '[Manager]' DefaultTimeoutStartSec=900
systemctl --quiet enable systemd-networkd
systemctl --quiet disable docker.service containerd.service podman.service podman-{restart,auto-update,clean-transient}.service
systemctl --quiet --global disable podman.socket podman.service podman-{restart,auto-update}.service
systemctl --quiet mask systemd-networkd-wait-online.service {apt-daily,apt-daily-upgrade,dpkg-db-backup,fstrim}.timer \
	podman-auto-update.timer getty@.service serial-getty@.service ldconfig.service
# Compiling the profiles of programs that are not installed takes minutes at each boot. Docker loads its own.
find /etc/apparmor.d -maxdepth 1 -type f -delete

# The package's own script fails on a module that it no longer has.
dpkg-deb --extract selinux-policy-default_*.deb /root/policy
cp -a policy/etc policy/usr /
put /etc/selinux/config SELINUX=permissive SELINUXTYPE=default
# Under the stock policy Docker starts no container, and rootless Podman's cannot use their pipes.
put /root/engines.cil '(typepermissive dockerd_t)' \
	'(allow container_t unconfined_t (fifo_file (read write ioctl getattr append open)))'
semodule --noreload --store default --install /usr/share/selinux/default/*.pp.bz2 engines.cil
setfiles -F -m -e /proc /etc/selinux/default/contexts/files/file_contexts /
