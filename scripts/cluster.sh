#!/usr/bin/env bash
# usage: cluster.sh start|stop DIR
#
# A Kubernetes cluster of one node, with a registry, in namespaces of its own. It has no route out.
#
#   DIR/netns       its network namespace, for nsenter --net; nothing of it can be reached from outside that
#   DIR/kubeconfig  an administrator's, for the API at 10.88.0.1:6443. The registry is at 10.88.0.1:5000.
#   DIR/bin         kubectl and the rest
#   DIR/*.log       each part's
#
# Nothing enforces NetworkPolicy. In its place, the firewall chain PODS drops all that comes from a pod,
# unless that is the server of deploy/.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

[[ $# == 2 && $1 =~ ^(start|stop|inside)$ && -n $2 ]] || die "usage: cluster.sh start|stop DIR"
dir=$(realpath -m -- "$2")
version=1.34.3 node=10.88.0.1
programs=/var/cache/mcp-box-kube/$version
((EUID == 0)) || exec sudo "PATH=$PATH" "$0" "$@"

install_programs() {
	need containerd:containerd runc:runc iptables:iptables ip:iproute2 docker-registry:docker-registry openssl:openssl \
		/usr/lib/cni/bridge:containernetworking-plugins catatonit:catatonit
	[[ ! -x $programs/bin/etcd ]] || return 0
	have micromamba || die "Kubernetes comes from conda-forge; install micromamba"
	say "installing Kubernetes $version"
	micromamba create -qy -p "$programs" -c conda-forge kubernetes-{server,node,client}=$version etcd >/dev/null
}

configure() {
	local token
	token=$(openssl rand -hex 16)
	echo "$token,admin,1,system:masters" >tokens
	openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=kubernetes -keyout key -out certificate \
		-addext "subjectAltName=IP:$node,IP:10.96.0.1" 2>/dev/null
	cat >kubeconfig <<-CONF
		apiVersion: v1
		kind: Config
		current-context: test
		clusters: [{name: test, cluster: {server: "https://$node:6443", certificate-authority-data: $(base64 -w0 certificate)}}]
		users: [{name: admin, user: {token: $token}}]
		contexts: [{name: test, context: {cluster: test, user: admin}}]
	CONF
	cat >containerd.toml <<-CONF
		version = 2
		root = "$dir/data/containerd"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "$node:5000/pause:1"
		restrict_oom_score_adj = true
		disable_apparmor = true
		cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
		registry = {config_path = "$dir/registries"}
	CONF
	mkdir -p cni "registries/$node:5000" data/registry volumes
	printf 'server = "%s"\n[host."%s"]\n' http://$node:5000{,} >"registries/$node:5000/hosts.toml"
	cat >cni/pods.conflist <<-CONF
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
		  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	CONF
	cat >registry.yaml <<-CONF
		{version: 0.1, log: {level: error}, http: {addr: "$node:5000"}, storage: {filesystem: {rootdirectory: "$dir/data/registry"}}}
	CONF
	cat >kubelet.yaml <<-CONF
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		podLogsDir: $dir/pod-logs
		cgroupDriver: cgroupfs
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		failSwapOn: false
		maxOpenFiles: 10000
		oomScoreAdj: 0
		resolvConf: ""
		registryPullQPS: 0
		makeIPTablesUtilChains: false
		imageGCHighThresholdPercent: 100
		evictionHard: {memory.available: 1Mi}
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
	CONF
}

# daemon NAME ARGUMENT...
daemon() { "$@" >"$dir/$1.log" 2>&1 & }

# await WHAT COMMAND...
await() {
	for _ in {1..600}; do
		"${@:2}" >/dev/null 2>&1 && return
		sleep 0.2
	done
	die "$1 did not come up; the logs are in $dir"
}

# inside is PID 1 of the cluster's namespaces, so all of it ends with this.
inside() {
	local setting
	(($$ == 1)) || die "usage: cluster.sh start|stop DIR" # anywhere else, this would wreck the machine
	hostname node
	for folder in /run /var/log /opt; do mount -t tmpfs tmpfs $folder; done
	mkdir -p /var/lib/cni /var/lib/kubelet
	for folder in /var/lib/cni /var/lib/kubelet; do mount -t tmpfs tmpfs $folder; done
	# The kubelet would set these for the whole machine.
	for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
		cat "/proc/sys/$setting" >"/run/${setting##*/}"
		mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
	done
	mount --make-rshared /

	ip link set lo up
	ip link add cni0 address 02:00:00:00:00:01 type bridge
	ip address add $node/24 dev cni0
	ip link set cni0 up
	iptables -t nat -A PREROUTING -d 10.96.0.1 -p tcp --dport 443 -j DNAT --to-destination $node:6443 # as kube-proxy would
	iptables -N PODS
	iptables -A PODS -j DROP
	iptables -A INPUT -i cni0 -m conntrack --ctstate NEW -j PODS

	daemon docker-registry serve registry.yaml
	daemon containerd --config containerd.toml
	daemon etcd --data-dir /run/etcd --unsafe-no-fsync
	daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --tls-cert-file certificate --tls-private-key-file key \
		--token-auth-file tokens --authorization-mode RBAC --advertise-address $node --service-cluster-ip-range 10.96.0.0/24 \
		--service-account-key-file key --service-account-signing-key-file key --service-account-issuer local \
		--kubelet-preferred-address-types InternalIP
	await "the API" kubectl get --raw /readyz
	daemon kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
	daemon kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --root-ca-file certificate
	daemon kubelet --kubeconfig kubeconfig --node-ip $node --config kubelet.yaml --cert-dir /run/kubelet-pki
	wait
}

in_network() { nsenter --net="$dir/netns" "$@"; }
is_schedulable() { [[ $(in_network kubectl get node node -o 'jsonpath={.kind}{.spec.taints}') == Node ]]; }

push_pause_image() {
	local crane=${MCP_BOX_DEV_CRANE:-$(crane_path)}
	tar -cf pause.tar -C "$(dirname "$(readlink -f "$(type -P catatonit)")")" catatonit
	in_network "$crane" append -f pause.tar -t $node:5000/pause:1 >/dev/null 2>&1
	in_network "$crane" mutate $node:5000/pause:1 --entrypoint /catatonit,-P --set-platform "linux/$(dpkg --print-architecture)" >/dev/null 2>&1
}

start() {
	[[ -f $dir/cluster.log || -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir holds other files; name a new folder"
	stop
	install_programs
	mkdir -p "$dir/pod-logs"
	cd "$dir"
	touch cluster.log
	ln -sfn "$programs/bin" bin
	configure
	touch netns
	unshare --net=netns true
	setsid nsenter --net=netns unshare --mount --uts --pid --fork --kill-child --mount-proc \
		env -i "PATH=$PATH" "KUBECONFIG=$KUBECONFIG" "HOME=/run" "$root/scripts/cluster.sh" inside "$dir" </dev/null >cluster.log 2>&1 &
	echo $! >pid
	await "the registry" in_network curl -fs --noproxy '*' http://$node:5000/v2/
	push_pause_image
	await "the node" is_schedulable
	await "the default service account" in_network kubectl get serviceaccount default
}

stop() {
	local pid
	[[ -f $dir/pid ]] || return 0
	pid=$(<"$dir/pid")
	# A process ID may have been reused, so its command line is checked too.
	if grep -qsF "$dir" "/proc/$pid/cmdline"; then
		kill -KILL "$pid"
	fi
	for _ in {1..100}; do # until the kernel has ended every process of the cluster
		[[ -n $(lsns -n -t net -o NPROCS "$(stat -c %i "$dir/netns")" 2>/dev/null) ]] || break
		sleep 0.1
	done
	umount "$dir/netns" || true
	find /sys/fs/cgroup -depth -type d -path '*/k8s.io*' -exec rmdir {} + 2>/dev/null || true # only empty ones can go
	rm -rf --one-file-system "$dir"/{netns,pid,pod-logs,volumes,data}
}

export PATH=$programs/bin:$PATH KUBECONFIG=$dir/kubeconfig
"$1"
