// Package host reads from this process's environment what admit needs to know
// of the machine.
package host

import (
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// Caller is the person behind this process, also under sudo.
func Caller() policy.User {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	if os.Getuid() == 0 && uidErr == nil && gidErr == nil && uid >= 0 && gid >= 0 {
		return policy.User{UID: uid, GID: gid}
	}
	return policy.User{UID: os.Getuid(), GID: os.Getgid()}
}

// ExpandHome replaces a leading ~, which no shell has done for a client or a spec.
func ExpandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return state.Home() + path[1:]
	}
	return path
}

// Absolute makes a path from the command line absolute. It stays relative only
// if the working directory is gone, and then names nothing.
func Absolute(path string) string {
	absolute, err := filepath.Abs(ExpandHome(path))
	if err != nil {
		return path
	}
	return absolute
}

// Describe returns this machine. sockets are the engines', and clientFiles lists
// the clients' configuration files in a home folder.
func Describe(sockets []string, clientFiles func(home string) []string) *admit.Host {
	h := &admit.Host{Caller: Caller(), Homes: homes(), LookupEnv: os.LookupEnv, Run: run}
	add := func(kind admit.Place, paths ...string) {
		for _, path := range paths {
			h.Places = append(h.Places, kind.At(path))
		}
	}
	add(admit.LiveFiles, os.Getenv("XDG_RUNTIME_DIR"))
	add(admit.EngineSocket, sockets...)
	add(admit.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	add(admit.OwnState, state.Dir())
	add(admit.Credentials, filepath.Join(state.ConfigDir(), "secrets"), os.Getenv("GNUPGHOME"), os.Getenv("DOCKER_CONFIG"))
	for _, home := range h.Homes {
		add(admit.ClientFile, clientFiles(home)...)
	}
	add(admit.SpecFolder, state.ConfigDir(), state.SystemConfigDir)
	add(admit.SpecFile, filepath.Join(state.ConfigDir(), "mcp-box.yaml"), filepath.Join(state.ConfigDir(), "mcp-box.lock"))
	if self, err := os.Executable(); err == nil {
		add(admit.Launcher, self)
	}
	return h
}

// homes are this process's home folder, and the caller's if sudo or HOME hides it.
func homes() []string {
	list := []string{state.Home()}
	if u, err := user.LookupId(strconv.Itoa(Caller().UID)); err == nil && filepath.IsAbs(u.HomeDir) {
		list = append(list, filepath.Clean(u.HomeDir))
	}
	return slices.Compact(list)
}
