package host

import (
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

// homes are this process's home folder, and the caller's if sudo or HOME hides it.
func homes() []string {
	list := []string{state.Home()}
	if u, err := user.LookupId(strconv.Itoa(CurrentCaller().UID)); err == nil && filepath.IsAbs(u.HomeDir) {
		list = append(list, filepath.Clean(u.HomeDir))
	}
	return slices.Compact(list)
}

// Places lists what must not be mounted, each both as named and with its links
// resolved. sockets are the engines' sockets.
func Places(sockets []string) (places []policy.Place) {
	add := func(kind policy.Place, base string, paths ...string) {
		for _, path := range paths {
			if kind.Path = filepath.Join(base, path); path == "" || !filepath.IsAbs(kind.Path) {
				continue
			}
			resolved, _ := Resolve(kind.Path)
			for _, spelling := range slices.Compact([]string{kind.Path, resolved}) {
				if kind.Path = comparable(spelling); spelling != "" {
					places = append(places, kind)
				}
			}
		}
	}
	credentials := policy.Place{What: "a credential store", Deep: true}
	programs := policy.Place{What: "a place of programs that the host runs", Deep: true, ReadOK: true}
	homes := homes()
	add(policy.Place{What: "the home folder"}, "", homes...)
	add(policy.Place{What: "a place with live sockets"}, "", "/tmp")
	add(policy.Place{What: "a place with live sockets or devices", Deep: true}, "",
		"/run", "/proc", "/sys", "/dev", "/tmp/.X11-unix", "/nix/var", os.Getenv("XDG_RUNTIME_DIR"))
	add(policy.Place{What: "the engine's socket"}, "", sockets...)
	add(policy.Place{What: "the engine's own files", Deep: true}, "/var/lib", "docker", "containerd", "containers")
	add(policy.Place{What: "the SSH agent's socket"}, "", os.Getenv("SSH_AUTH_SOCK"))
	add(policy.Place{What: "mcp-box's state", Deep: true}, "", state.Dir())
	add(credentials, "", filepath.Join(state.ConfigDir(), "secrets"), os.Getenv("GNUPGHOME"), os.Getenv("DOCKER_CONFIG"), "/etc/shadow", "/etc/ssh")
	for _, home := range homes {
		add(policy.Place{What: "mcp-box's state", Deep: true}, home, ".local/state/mcp-box")
		add(credentials, home,
			".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".password-store", ".netrc", ".npmrc", ".pypirc", ".git-credentials",
			".config/gcloud", ".config/gh", ".config/sops", ".config/mcp-box/secrets", ".local/share/keyrings", "Library/Keychains",
			".mozilla", ".config/google-chrome", ".config/chromium")
		add(programs, home,
			"bin", ".local/bin", "go/bin", ".cargo/bin", ".nix-profile", ".local/state/nix", ".nvm", ".npm", ".local/share/containers", ".local/share/docker",
			".config/systemd", ".config/autostart", ".config/git", ".config/fish", "Library/LaunchAgents",
			".gitconfig", ".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile")
		add(policy.Place{What: "a client's configuration", ReadOK: true}, "", clients.UserFiles(home)...)
	}
	add(programs, "/", "bin", "sbin", "lib", "lib64", "boot", "etc", "nix", "snap", "var/spool/cron", "Applications", "opt/homebrew")
	add(programs, "/usr", "bin", "sbin", "lib", "libexec", "share", "local/bin", "local/sbin", "local/lib")
	add(policy.Place{What: "the folder of the default spec", Deep: true, ReadOK: true}, "", state.ConfigDir(), state.SystemConfigDir)
	add(policy.Place{What: "the default spec", ReadOK: true}, state.ConfigDir(), "mcp-box.yaml", "mcp-box.lock")
	if self, err := os.Executable(); err == nil {
		add(policy.Place{What: "the launcher", ReadOK: true}, "", self)
	}
	return places
}

// comparable gives one spelling to the paths that macOS takes as the same.
func comparable(path string) string {
	if runtime.GOOS != "darwin" {
		return path
	}
	return filepath.Join("/", strings.TrimPrefix(strings.ToLower(path), "/system/volumes/data"))
}

// Refusal says why a path with its links resolved must not be mounted, or is empty.
func Refusal(source string, writable bool, places []policy.Place) string {
	if info, err := os.Stat(source); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return "it is a socket, a pipe or a device"
	}
	if rest, ok := strings.CutPrefix(source, "/run/media/"); ok && strings.Contains(rest, "/") {
		// Desktops mount removable disks at /run/media/USER/DISK.
		places = slices.DeleteFunc(slices.Clone(places), func(p policy.Place) bool { return p.Path == "/run" })
	}
	return policy.Refusal(comparable(source), writable, places)
}
