package script

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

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
	for dir := filepath.Dir(f.path); !h.DecideProject(dir).Refused(); dir = filepath.Dir(dir) {
		if found == f.path {
			found = dir
		}
		if hasAny(dir, "package.json", "pyproject.toml", ".git") {
			found = dir
			break
		}
	}
	return s.asBefore(h, f.path, found)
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

// asBefore keeps a sandbox from choosing the project, by removing or adding a package.json or by turning
// the script into a link. A wider one would show more, and a narrower one would hide fewer env files.
func (s Script) asBefore(h *admit.Host, file, found string) (string, error) {
	before, err := s.recall()
	if err != nil || before.Project == "" || found == before.Project {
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
