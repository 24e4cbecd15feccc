package script

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// project returns the nearest folder that is marked as one, or else the script's own. If that may not be
// mounted, as the home folder may not, it is only the script. admit checks the result like any mount.
func (s Script) project(h *admit.Host) (string, error) {
	f, err := s.open(h)
	if err != nil {
		return "", err
	}
	found := f.path
	for dir := filepath.Dir(f.path); mayBeProject(h, dir); dir = filepath.Dir(dir) {
		if found == f.path {
			found = dir
		}
		if hasAny(dir, "package.json", "pyproject.toml", ".git") {
			found = dir
			break
		}
	}
	return s.noWiderThanBefore(h, f.path, found)
}

func mayBeProject(h *admit.Host, dir string) bool {
	// A mount there would take the place of the image's own programs.
	imagesOwn := regexp.MustCompile(`^(/usr(/local)?)?(/(s?bin|lib(64|exec)?|share))?$|^/(etc|opt|var|nix(/store)?)$`)
	return !imagesOwn.MatchString(dir) && !h.DecideMount(dir, false).Refused()
}

// recordFormat is the version of a record that is written.
const recordFormat = 1

// A record says which project a script last ran with.
type record struct {
	Version int    `json:"version"`
	Project string `json:"project"`
}

func (s Script) recordPath() string { return state.Path(state.Projects, state.Hash(s.Path)) }

func (s Script) recall() (r record, err error) {
	data, err := os.ReadFile(s.recordPath())
	if os.IsNotExist(err) {
		return r, nil
	} else if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil || r.Version > recordFormat {
		return r, fmt.Errorf("%s is damaged, or from a newer mcp-box; upgrade, or remove it", s.recordPath())
	}
	return r, nil
}

func (s Script) remember(project string) error {
	if before, _ := s.recall(); before.Project == project {
		return nil
	}
	data, _ := json.Marshal(record{recordFormat, project})
	return state.Write(s.recordPath(), string(data))
}

// noWiderThanBefore keeps a sandbox from getting the folder above by removing a package.json,
// or by turning the script into a link.
func (s Script) noWiderThanBefore(h *admit.Host, file, found string) (string, error) {
	before, err := s.recall()
	if err != nil || before.Project == "" || policy.Within(found, before.Project) {
		return found, err
	}
	if exposed, err := h.Exposed(before.Project); err != nil || !exposed {
		return found, err
	}
	doubt := fmt.Errorf("the project of %s was %s and would now be %s, which a sandbox may have brought about; "+
		"if that is meant, remove %s", s.Path, before.Project, found, s.recordPath())
	if !policy.Within(file, before.Project) {
		return "", doubt
	}
	ui.Warnf("%v", doubt)
	return before.Project, nil
}
