package pypi

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// pipFiles lists the file that counts most last.
func pipFiles() []string {
	named := os.Getenv("PIP_CONFIG_FILE")
	if named == os.DevNull {
		return nil
	}
	files := append(systemConfigs("pip/pip.conf"), "/etc/pip.conf", "/Library/Application Support/pip/pip.conf")
	if named != "" {
		return append(files, named)
	}
	return slices.Concat(files,
		[]string{"~/.pip/pip.conf", configHome() + "/pip/pip.conf", "~/Library/Application Support/pip/pip.conf"})
}

// pipSettings holds values by SECTION.KEY.
type pipSettings map[string]string

// parse reads an INI file as Python's configparser does: an indented line goes on with the value above it.
func (p pipSettings) parse(text string) {
	section, key, keyIndent := "", "", 0
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		switch end := strings.IndexAny(trimmed, "=:"); {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case key != "" && indent > keyIndent:
			p[key] = strings.TrimSpace(p[key] + " " + trimmed)
		case trimmed[0] == '[':
			section, _, _ = strings.Cut(trimmed[1:], "]")
			key = ""
		case end > 0:
			name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(trimmed[:end])), "_", "-")
			key, keyIndent = section+"."+strings.TrimPrefix(name, "--"), indent
			p[key] = strings.TrimSpace(trimmed[end+1:])
		}
	}
}

func (p pipSettings) get(key string) string {
	return cmp.Or(os.Getenv(variableOf("PIP", key)), p["install."+key], p["global."+key])
}

func (s *settings) addPip(p pipSettings) error {
	if isTrue(p.get("no-index")) && s.fallback == nil {
		return errNoIndex("pip's configuration")
	}
	s.add("pip's index-url", index{URL: p.get("index-url"), Default: true})
	s.addList("pip's extra-index-url", strings.Fields(p.get("extra-index-url")), index{})
	s.addList("pip's find-links", strings.Fields(p.get("find-links")), index{Format: "flat"})
	s.insecure = append(s.insecure, strings.Fields(p.get("trusted-host"))...)
	return nil
}
