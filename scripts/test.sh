#!/usr/bin/env bash
# usage: test.sh quick|slow
# Between them, the two run every test on the engine from `make up`, and the end-to-end ones on Podman too.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
cd "$root"
[[ ${1:-} =~ ^(quick|slow)$ ]] || die "usage: test.sh quick|slow"

need docker-registry:docker-registry dockerd:docker.io podman:podman iptables:iptables ip:iproute2 \
	node:nodejs npm:npm sqlite3:sqlite3 rg:ripgrep fdfind:fd-find mkfs.exfat:exfatprogs mount.exfat-fuse:exfat-fuse
need docker:docker-cli # part of docker.io before Debian 13

# A test starts a Postgres of its own, so Debian must not make a cluster and run it as a service.
need_postgres() (
	! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || exit 0
	need pg_createcluster:postgresql-common
	setting=/etc/postgresql-common/createcluster.d/mcp-box-tests.conf
	trap 'as_root rm -f "$setting"' EXIT
	as_root mkdir -p "${setting%/*}"
	as_root tee "$setting" <<<'create_main_cluster = false' >/dev/null
	need '/usr/lib/postgresql/*/bin/initdb:postgresql'
)
need_postgres

load_env
export MCP_BOX_TEST_STRICT=1

# These fetch other people's servers and clients, build images, or start an engine of their own.
slow='CommandsInTheDocs|Examples|ADozenRealServers|TheReference|TheReal|RealPackages|APrebuiltProgram|Browser|Gemini'
slow+='|Conformance|TypeScriptClient|Upgrade|ATeam|ALockHoldsForATeammate|ALockPinsAFixedFlake|Nix|FirstStarts|StressEngineRestart'

# The suite runs by itself, since some of its tests hold the launcher to a deadline.
e2e() { go test -count=1 -timeout 30m -parallel 4 ./tests/e2e "$@"; }

say "testing on Docker"
if [[ $1 == quick ]]; then
	go list ./... | grep -vE '/tests/(e2e|release)$' | xargs go test -count=1 -timeout 20m
	e2e -skip "^Test($slow)"
	exit
fi
go test -count=1 -timeout 20m ./tests/release
e2e -run "^Test($slow)"

say "testing on Podman"
make_engines_dir
podman=$(engines_dir)/podman
trap 'scripts/engine.sh stop "$podman"' EXIT
scripts/engine.sh start "$podman" podman
export DOCKER_HOST=unix://$podman/docker.sock MCP_BOX_TEST_NETNS=$podman/netns MCP_BOX_TEST_ENGINE=podman
# An earlier run's images have the same tags, so they would pass for current.
curl -fsS -X POST --noproxy '*' --unix-socket "$podman/docker.sock" \
	'http://engine/v4.0.0/libpod/images/prune?all=true' >/dev/null
e2e
