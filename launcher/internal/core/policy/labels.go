package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// LabelPrefix starts the name of every label that mcp-box reads from an image.
const LabelPrefix = "io.github.lowcache.mcp-box."

// LabelSchema is the newest label schema that this launcher understands.
const LabelSchema = 1

// applyImages applies the labels of a bundled server, if it runs on a base, and then those
// of the sandbox's image. A bundled base adds room to the server's policy, and no more.
func (r *resolver) applyImages(req Request) error {
	r.bundled = true
	if err := r.applyLabels(req.ServerLabels); err != nil {
		return err
	}
	server := r.Policy
	r.bundled = req.Bundled
	err := r.applyLabels(req.Labels)
	if req.ServerLabels != nil && req.Bundled {
		r.Network = server.Network
		r.Memory.Value, r.CPUs.Value = max(r.Memory.Value, server.Memory.Value), max(r.CPUs.Value, server.CPUs.Value)
		r.Pids.Value, r.TmpSize.Value = max(r.Pids.Value, server.Pids.Value), max(r.TmpSize.Value, server.TmpSize.Value)
	}
	return err
}

func (r *resolver) applyLabels(labels map[string]string) error {
	// The schema comes first: it explains any label that we do not know.
	names := append([]string{LabelPrefix + "schema"}, slices.Sorted(maps.Keys(labels))...)
	for _, full := range names {
		value, present := labels[full]
		if name, ours := strings.CutPrefix(full, LabelPrefix); ours && present {
			if err := r.applyLabel(name, value); err != nil {
				return fmt.Errorf("the image's label %s: %w", full, err)
			}
		}
	}
	return nil
}

func (r *resolver) applyLabel(name, value string) error {
	switch name {
	case "schema":
		if n, err := strconv.Atoi(value); err != nil || n < 1 {
			return fmt.Errorf("%q is not a schema number; rebuild the image with %d", value, LabelSchema)
		} else if n > LabelSchema {
			return fmt.Errorf("schema %d is newer than this launcher's %d; upgrade mcp-box", n, LabelSchema)
		}
		return nil
	case "read-only-root", "no-new-privileges":
		return atFloor(value, "true")
	case "cap-drop":
		return atFloor(value, "ALL")
	case "network":
		mode, err := parseNetwork(value)
		if err == nil && (mode == None || r.mayWiden("network "+value, "--network "+value)) {
			r.Network.set(mode, Label)
		}
		return err
	case "allow-hosts":
		return r.applyHostsLabel(value)
	case "workspace":
		strictestFirst := []string{"none", "ro", "rw"}
		if i := slices.Index(strictestFirst, value); i < 0 {
			return fmt.Errorf("%q is not none, ro or rw; rebuild the image with one of them", value)
		} else if i < slices.Index(strictestFirst, r.workspaceMode) {
			r.workspaceMode = value
		}
		return nil
	case "tmpfs":
		return limitLabel(r, &r.TmpSize, parseTmpSize, value, "a /tmp of "+value, "--profile dev")
	case "memory":
		return limitLabel(r, &r.Memory, parseMemory, value, value+" of memory", "--memory "+value)
	case "cpus":
		return limitLabel(r, &r.CPUs, parseCPUs, value, value+" CPUs", "--cpus "+value)
	case "pids":
		return limitLabel(r, &r.Pids, parsePids, value, value+" processes", "--pids "+value)
	case "tool-aliases":
		aliases, err := parseList(value)
		r.aliases = append(r.aliases, aliases...)
		return err
	case "config-args":
		_, err := parseList(value)
		return err
	}
	return errors.New("there is no such label; rebuild the image without it, or upgrade mcp-box")
}

func atFloor(value, floor string) error {
	if value != floor {
		return fmt.Errorf("%q is below the floor that every sandbox has; rebuild the image with %q", value, floor)
	}
	return nil
}

// mayWiden reports whether a label may go beyond the default. Only a bundled
// image's may; what another image wants is kept to be reported.
func (r *resolver) mayWiden(what, flag string) bool {
	if !r.bundled {
		r.ungranted = append(r.ungranted, labelRequest{what, flag})
	}
	return r.bundled
}

func limitLabel[T cmp.Ordered](r *resolver, s *Setting[T], parse func(string) (T, error), value, what, flag string) error {
	n, err := parse(value)
	if err == nil && (n <= s.Value || r.mayWiden(what, flag)) {
		s.set(n, Label)
	}
	return err
}

func (r *resolver) applyHostsLabel(value string) error {
	grants, err := parseList(value)
	for _, grant := range grants {
		host, err := ParseHost(grant, Label)
		if err != nil {
			return err
		}
		if host.Address.IsValid() || host.Name == Localhost {
			return fmt.Errorf("%q names a place that only a user can grant; rebuild the image without it", grant)
		}
		if r.mayWiden("the host "+host.Grant, HostFlag(host.Grant)) {
			r.Hosts = append(r.Hosts, host)
		}
	}
	return err
}

func parseList(value string) (list []string, err error) {
	if json.Unmarshal([]byte(value), &list) != nil || len(list) > 256 {
		return nil, errors.New(`it is not a JSON array of up to 256 strings; rebuild the image with one such as ["a","b"]`)
	}
	return list, nil
}
