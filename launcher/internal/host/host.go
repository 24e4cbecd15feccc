// Package host reads from this process's environment what admit needs to know
// of the machine.
package host

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/backend/docker"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/history"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

// caller is the person behind this process, also under sudo.
func caller() policy.User {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Getuid() == 0 && uidErr == nil && gidErr == nil && uid >= 0 && gid >= 0 {
		return policy.User{UID: uid, GID: gid}
	}
	return policy.User{UID: os.Getuid(), GID: os.Getgid()}
}

// credentialVariables move a credential store from its usual place.
var credentialVariables = []string{
	"GNUPGHOME", "DOCKER_CONFIG", "KUBECONFIG", "PASSWORD_STORE_DIR", "GH_CONFIG_DIR", "CLOUDSDK_CONFIG",
	"AZURE_CONFIG_DIR", "AWS_SHARED_CREDENTIALS_FILE", "NETRC", "SOPS_AGE_KEY_FILE",
}

// Describe returns this machine. engineFlag is the --host flag.
func Describe(engineFlag string) *admit.Host {
	h := &admit.Host{
		Caller: caller(), Homes: homes(), WorkDir: state.Absolute("."), StateDir: state.Dir(),
		History: &history.Store{}, LookupEnv: os.LookupEnv, Run: run, GitIdentity: gitIdentity,
	}
	add := func(kind admit.Place, paths ...string) {
		for _, path := range paths {
			h.Places = append(h.Places, kind.At(path))
		}
	}
	add(admit.LiveFiles, os.Getenv("XDG_RUNTIME_DIR"))
	add(admit.EngineSocket, sockets(engineFlag)...)
	add(admit.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	add(admit.Credentials, filepath.Join(state.ConfigDir(), "secrets"))
	for _, name := range credentialVariables {
		add(admit.Credentials, filepath.SplitList(os.Getenv(name))...)
	}
	h.Moved = map[string]string{".config": os.Getenv("XDG_CONFIG_HOME"), ".local/share": os.Getenv("XDG_DATA_HOME")}
	for _, home := range h.Homes {
		add(admit.ClientFile, clients.UserFiles(home)...)
	}
	add(admit.SpecFolder, state.ConfigDir(), state.SystemConfigDir)
	add(admit.SpecFile, filepath.Join(state.ConfigDir(), "mcp-box.yaml"),
		filepath.Join(state.ConfigDir(), "mcp-box.lock"))
	if self, err := os.Executable(); err == nil {
		add(admit.Launcher, self)
	}
	return h
}

// homes are this process's home folder, and the caller's if sudo or HOME hides it.
func homes() []string {
	list := []string{state.Home()}
	if u, err := user.LookupId(strconv.Itoa(caller().UID)); err == nil && filepath.IsAbs(u.HomeDir) {
		list = append(list, filepath.Clean(u.HomeDir))
	}
	return slices.Compact(list)
}

// sockets lists every engine's socket, in use or not: any of them is the host's root.
func sockets(engineFlag string) (paths []string) {
	named, _ := docker.Endpoints(engineFlag)
	for _, e := range append(named, docker.UsualSockets()...) {
		if path, ok := e.Socket(); ok {
			paths = append(paths, state.Absolute(path))
		}
	}
	return paths
}

// ProjectDir returns the folder that the client works in. named is the --project-dir flag.
func ProjectDir(named string) string {
	if strings.Contains(named, "${") {
		return named // a client with no folder open leaves its variable as it is
	}
	return state.Absolute(cmp.Or(named, os.Getenv("CLAUDE_PROJECT_DIR"), "."))
}
