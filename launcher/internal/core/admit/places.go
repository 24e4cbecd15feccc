package admit

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// A Place is a host path that no sandbox should get. A folder that holds one is refused too.
type Place struct {
	kind   policy.Verdict
	what   string
	deep   bool // what lies inside it is refused too
	readOK bool // only a writable mount is refused
	path   string
}

// The kinds of place.
var (
	HomeFolder   = Place{kind: "home", what: "the home folder"}
	SharedTmp    = Place{kind: "tmp", what: "a place with live sockets"}
	LiveFiles    = Place{kind: "live", what: "a place with live sockets or devices", deep: true}
	EngineSocket = Place{kind: "engine-socket", what: "the engine's socket"}
	EngineFiles  = Place{kind: "engine", what: "the engine's own files", deep: true}
	AgentSocket  = Place{kind: "agent", what: "the SSH agent's socket"}
	OwnState     = Place{kind: "state", what: "mcp-box's state", deep: true}
	Credentials  = Place{kind: "credentials", what: "a credential store", deep: true}
	Programs     = Place{kind: "programs", what: "a place of programs that the host runs", deep: true, readOK: true}
	ClientFile   = Place{kind: "client", what: "a client's configuration", readOK: true}
	SpecFolder   = Place{kind: "spec-folder", what: "the folder of the default spec", deep: true, readOK: true}
	SpecFile     = Place{kind: "spec", what: "the default spec", readOK: true}
	Launcher     = Place{kind: "launcher", what: "the launcher", readOK: true}
)

// The other reasons to refuse a mount.
const (
	wholeFileSystem policy.Verdict = "root"
	notAFile        policy.Verdict = "special"
)

// At returns a place of this kind. A path that is not absolute names none.
func (p Place) At(path string) Place {
	p.path = path
	return p
}

//go:embed places.txt
var placesTable string

// usualPlaces reads places.txt.
func usualPlaces(homes []string, moved map[string]string) (places []Place) {
	kinds := map[string]Place{}
	for _, kind := range []Place{HomeFolder, SharedTmp, LiveFiles, EngineFiles, OwnState, Credentials, Programs} {
		kinds["["+string(kind.kind)+"]"] = kind
	}
	var kind Place
	for line := range strings.Lines(placesTable) {
		line = strings.TrimSpace(line)
		switch {
		case isBlank(line):
		case line[0] == '[':
			kind = kinds[line]
		case line[0] == '~':
			for _, home := range homes {
				places = append(places, kind.At(home+line[1:]))
			}
			for folder, instead := range moved {
				if rest, found := strings.CutPrefix(line, "~/"+folder+"/"); found && instead != "" {
					places = append(places, kind.At(instead+"/"+rest))
				}
			}
		default:
			places = append(places, kind.At(line))
		}
	}
	return places
}

// allPlaces lists each place both as it is named and with its links resolved.
func (h *Host) allPlaces() []Place {
	h.placesOnce.Do(func() {
		real := map[string]string{"/": "/"}
		for _, p := range slices.Concat(usualPlaces(h.Homes, h.Moved), h.Places, []Place{OwnState.At(h.StateDir)}) {
			if !filepath.IsAbs(p.path) {
				continue
			}
			named := filepath.Clean(p.path)
			h.places = append(h.places, p.At(comparable(named)))
			if resolved := resolveCached(named, real); resolved != named {
				h.places = append(h.places, p.At(comparable(resolved)))
			}
		}
	})
	return h.places
}

// resolveCached is Resolve for many paths with the same parents. What cannot be resolved stays as it is.
func resolveCached(path string, real map[string]string) string {
	if real[path] == "" {
		parent := resolveCached(filepath.Dir(path), real)
		real[path] = filepath.Join(parent, filepath.Base(path))
		if resolved, err := new(trail).walk(parent, filepath.Base(path), ""); err == nil {
			real[path] = resolved
		}
	}
	return real[path]
}

// packagedHomes are the patterns of the home folders that packaged apps get inside the user's.
var packagedHomes = map[string]string{"snap": "*/*", ".snap/data": "*/*", ".var/app": "*",
	"Library/Containers": "*/Data"}

// packagedPlaces finds the credential stores of the packaged apps that overlap source. Only those that exist count.
func (h *Host) packagedPlaces(source string) (places []Place) {
	for _, home := range h.Homes {
		for folder, pattern := range packagedHomes {
			root, err := Resolve(home + "/" + folder)
			if err != nil || !within(source, root) && !within(root, source) {
				continue
			}
			apps, _ := fs.Glob(os.DirFS(root), pattern)
			for _, app := range apps {
				places = append(places, storesIn(filepath.Join(root, app))...)
			}
		}
	}
	return places
}

func storesIn(appHome string) (places []Place) {
	flatpaks := map[string]string{".config": appHome + "/config", ".local/share": appHome + "/data"}
	for _, p := range usualPlaces([]string{appHome}, flatpaks) {
		if p.kind != Credentials.kind || !within(p.path, appHome) {
			continue
		}
		if real, err := filepath.EvalSymlinks(p.path); err == nil {
			places = append(places, p.At(comparable(real)))
		}
	}
	return places
}

// privateFolder returns the hidden folder of the home that holds a real path, if one does.
func (h *Host) privateFolder(path string) string {
	for _, home := range h.Homes {
		real, err := Resolve(home)
		if err != nil || !below(path, real) || real == "/" {
			continue
		}
		top, _, _ := strings.Cut(path[len(real)+1:], "/")
		if top[0] == '.' || top == "snap" || top == "Library" {
			return filepath.Join(real, top)
		}
	}
	return ""
}

// DecideMount says whether source, a path with its links resolved, is safe to mount.
func (h *Host) DecideMount(source string, writable bool) policy.Decision {
	if info, err := os.Stat(source); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return policy.Refuse(notAFile, "it is a socket, a pipe or a device")
	}
	return decideMount(comparable(source), writable, slices.Concat(h.allPlaces(), h.packagedPlaces(source)))
}

// decideMount gives the reason that holds for a read-only mount too, if there is one.
func decideMount(source string, writable bool, places []Place) policy.Decision {
	if source == "/" {
		return policy.Refuse(wholeFileSystem, "it is the whole file system")
	}
	// Desktops mount removable disks at /run/media/USER/DISK.
	belowMedia, inMedia := strings.CutPrefix(source, "/run/media/")
	removable := inMedia && strings.Contains(belowMedia, "/")
	decision := policy.Allow()
	for _, p := range places {
		var reason string
		switch {
		case p.readOK && !writable, removable && p.path == "/run":
			continue
		case source == p.path:
			reason = "it is " + p.what
		case policy.Within(p.path, source):
			reason = fmt.Sprintf("it holds the place of %s (%s)", p.what, p.path)
		case p.deep && policy.Within(source, p.path):
			reason = fmt.Sprintf("it is inside %s (%s)", p.what, p.path)
		default:
			continue
		}
		if !p.readOK {
			return policy.Refuse(p.kind, reason)
		} else if !decision.Refused() {
			decision = policy.Refuse(p.kind, reason+", and would be writable")
		}
	}
	return decision
}
