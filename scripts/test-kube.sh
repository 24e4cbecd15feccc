#!/usr/bin/env bash
# usage: test-kube.sh [bench | GO-TEST-FLAG...]
# Starts a cluster, pushes the images to its registry, runs the tests of pods or the benchmark in its network, and stops it.
#
#   MCP_BOX_DEV_KEEP=1   leave the cluster running, for a quicker next run
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
load_env
make_engines_dir
cluster=$(engines_dir)/cluster
registry=10.88.0.1:5000 version=$(<VERSION)
work=$(mktemp -d)
chmod 755 "$work"
crane=$(crane_path)

clean_up() {
	as_root rm -rf "$work"
	[[ -n ${MCP_BOX_DEV_KEEP:-} ]] || "$root/scripts/cluster.sh" stop "$cluster"
}
trap clean_up EXIT

# in_cluster COMMAND... runs as root, in the cluster's network.
in_cluster() {
	as_root nsenter --net="$cluster/netns" env "PATH=$PATH:$cluster/bin" "DOCKER_HOST=${DOCKER_HOST:-}" \
		"XDG_STATE_HOME=$work/state" "KUBECONFIG=$cluster/kubeconfig" "$@"
}

if ! mountpoint -q "$cluster/netns"; then
	say "starting a cluster in $cluster"
	as_root env "PATH=$PATH" "MCP_BOX_DEV_CRANE=$crane" scripts/cluster.sh start "$cluster"
fi

say "pushing the images"
for name in guest shell sqlite filesystem fetch remote; do
	in_cluster bin/mcp-box build --missing "$name" --push "$registry/mcp-box-$name:$version" >/dev/null
done

if [[ ${1:-} == bench ]]; then
	go build -o "$work/bench" ./tests/bench
	in_cluster "MCP_BOX_REGISTRY=$registry" "$work/bench" pods
	exit
fi

scripts/image-archives.sh "$work" launcher
in_cluster "$crane" push "$work"/launcher/*.tar "$registry/mcp-box-launcher:$version" >/dev/null 2>&1

say "testing on Kubernetes"
go test -c -tags kube -o "$work/e2e" ./tests/e2e
cd tests/e2e
in_cluster MCP_BOX_TEST_STRICT=1 "MCP_BOX_TEST_BIN=$root/bin/mcp-box" "MCP_BOX_TEST_CLUSTER=$cluster" MCP_BOX_TEST_IMAGES=guest \
	"$work/e2e" -test.parallel 4 -test.timeout 30m -test.run '^TestKube' "$@"
