package pypi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

const maxSettings = 1 << 20

// settings are what the user has told uv and pip about indexes; uv's come first. A
// project's settings are never read: a sandbox could have written them.
type settings struct {
	extra    []index // asked in this order, and before the default
	fallback *index
	options  map[string]string // of uv, by their variables
	insecure []string          // hosts whose certificates are not checked
	netrc    string

	certificates []byte
	usual        string   // uv's default index
	fileHosts    []string // where that keeps its files
}

// An index is one place that has packages.
type index struct {
	Name, URL, Format string
	Default, Explicit bool

	origin string // the setting, for errors
}

// passedOptions are the settings of uv that are passed on, by their keys in uv.toml.
var passedOptions = []string{"index-strategy", "prerelease", "exclude-newer"}

func loadSettings(h *admit.Host) (*settings, error) {
	s := &settings{options: map[string]string{}}
	s.addUVVariables()
	for _, file := range uvFiles() {
		text, err := readSettings(h, file)
		if err == nil {
			err = s.addUVFile(file, text)
		}
		if err != nil {
			return nil, err
		}
	}
	pip := pipSettings{}
	for _, file := range pipFiles() {
		text, err := readSettings(h, file)
		if err != nil {
			return nil, err
		}
		pip.parse(text)
	}
	if err := s.addPip(pip); err != nil {
		return nil, err
	}
	for _, file := range []string{os.Getenv("SSL_CERT_FILE"), os.Getenv("REQUESTS_CA_BUNDLE"), pip.get("cert")} {
		if info, err := os.Stat(state.ExpandHome(file)); err != nil || info.IsDir() {
			continue // uv passes over a missing one too
		}
		certificates, err := h.Certificates(state.Absolute(file))
		if err != nil {
			return nil, err
		}
		s.certificates = append(s.certificates, certificates...)
	}
	var err error
	s.netrc, err = readSettings(h, cmp.Or(os.Getenv("NETRC"), "~/.netrc"))
	return s, err
}

// readSettings takes a missing file as empty.
func readSettings(h *admit.Host, file string) (text string, err error) {
	if file == os.DevNull {
		return "", nil
	}
	opened, err := h.Open(admit.Input{Kind: admit.Settings, Path: state.Absolute(file)})
	if err == nil {
		text, err = opened.ReadText(maxSettings)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the settings for Python indexes: %w", err)
	}
	return text, nil
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(value))
}

// add keeps the first default, since settings are added in their order of precedence.
func (s *settings) add(origin string, i index) {
	i.origin = origin
	switch {
	case i.URL == "" || i.Explicit && !i.Default:
	case !i.Default:
		s.extra = append(s.extra, i)
	case s.fallback == nil:
		s.fallback = &i
	}
}

// addList takes URLs, each perhaps with NAME= before it.
func (s *settings) addList(origin string, urls []string, like index) {
	for _, word := range urls {
		like.Name, like.URL = "", word
		if name, rest, named := strings.Cut(word, "="); named && !strings.ContainsAny(name, ":/") {
			like.Name, like.URL = name, rest
		}
		s.add(origin, like)
	}
}

func (s *settings) addUVVariables() {
	for _, v := range []struct {
		name string
		like index
	}{
		{"UV_DEFAULT_INDEX", index{Default: true}}, {"UV_INDEX_URL", index{Default: true}},
		{"UV_INDEX", index{}}, {"UV_EXTRA_INDEX_URL", index{}},
	} {
		s.addList("$"+v.name, strings.Fields(os.Getenv(v.name)), v.like)
	}
	s.addList("$UV_FIND_LINKS", strings.Split(os.Getenv("UV_FIND_LINKS"), ","), index{Format: "flat"})
	for _, key := range passedOptions {
		s.setOption(key, os.Getenv(variableOf("UV", key)))
	}
	s.insecure = strings.Fields(os.Getenv("UV_INSECURE_HOST"))
}

func (s *settings) setOption(key, value string) {
	if name := variableOf("UV", key); value != "" && s.options[name] == "" {
		s.options[name] = value
	}
}

// variableOf spells a name as uv and pip do in a variable.
func variableOf(words ...string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(strings.Join(words, "_")))
}

func configHome() string { return filepath.Dir(state.ConfigDir()) }

func systemConfigs(name string) (files []string) {
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg")) {
		if filepath.IsAbs(dir) {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files
}

// uvFiles lists the file that counts most first.
func uvFiles() []string {
	if file := os.Getenv("UV_CONFIG_FILE"); file != "" {
		return []string{file}
	} else if isTrue(os.Getenv("UV_NO_CONFIG")) {
		return nil
	}
	return slices.Concat([]string{configHome() + "/uv/uv.toml"}, systemConfigs("uv/uv.toml"), []string{"/etc/uv/uv.toml"})
}

// A uvTable is the top of a uv.toml, or its [pip].
type uvTable struct {
	Index         []index
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	FindLinks     []string `toml:"find-links"`
	NoIndex       bool     `toml:"no-index"`
	Insecure      []string `toml:"allow-insecure-host"`
	Strategy      string   `toml:"index-strategy"`
	Prerelease    string
	ExcludeNewer  any `toml:"exclude-newer"`
	Pip           *uvTable
}

func (s *settings) addUVFile(path, text string) error {
	top := &uvTable{}
	if err := toml.Unmarshal([]byte(text), top); err != nil {
		line := 0
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = at.Position()
		}
		return fmt.Errorf("%s:%d is not a setting that uv can read; mend it", path, line) // the line may hold a password
	}
	for _, t := range []*uvTable{top, cmp.Or(top.Pip, &uvTable{})} {
		if t.NoIndex {
			return errNoIndex(path)
		}
		for _, i := range t.Index {
			s.add(path, i)
		}
		s.add(path, index{URL: t.IndexURL, Default: true})
		s.addList(path, t.ExtraIndexURL, index{})
		s.addList(path, t.FindLinks, index{Format: "flat"})
		s.insecure = append(s.insecure, t.Insecure...)
		s.setOption("index-strategy", t.Strategy)
		s.setOption("prerelease", t.Prerelease)
		if date, isTime := t.ExcludeNewer.(time.Time); isTime {
			s.setOption("exclude-newer", date.Format(time.RFC3339))
		} else if t.ExcludeNewer != nil {
			s.setOption("exclude-newer", fmt.Sprint(t.ExcludeNewer))
		}
	}
	return nil
}

func errNoIndex(origin string) error {
	return fmt.Errorf("%s sets no-index, and a sandbox can install only from an index; remove it, or serve the folder",
		origin)
}
