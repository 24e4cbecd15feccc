package launch

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// maxStamped bounds the look at a script's project.
const maxStamped = 5000

// stamp changes when a file does.
func stamp(file string) string {
	var stat unix.Stat_t
	_ = unix.Stat(file, &stat)
	return fmt.Sprint(file, stat.Ino, stat.Size, stat.Mtim)
}

// isCode leaves out the data that a server writes, which would change at each use.
func isCode(file string) bool {
	return slices.Contains(strings.Fields(".js .mjs .cjs .ts .mts .cts .tsx .py .sh .json .yaml .yml .toml"),
		path.Ext(file))
}

// fileStamp stands for the user's files that decide what a server offers: its own code, and what its arguments name.
func (t *Target) fileStamp() string {
	var stamps []string
	for _, in := range t.Source.Describe().Inputs {
		stamps = append(stamps, stamp(in.Path))
	}
	words, _ := t.words()
	for _, word := range words {
		_, file, _ := strings.Cut(word, "/")
		if m, mounted := t.Policy.MountAt("/" + file); mounted && isCode(file) {
			stamps = append(stamps, stamp(m.Source+strings.TrimPrefix("/"+file, m.Target)))
		}
	}
	seen := 0
	_ = filepath.WalkDir(t.asked.Code, func(file string, entry fs.DirEntry, _ error) error {
		seen++
		switch {
		case entry == nil:
		case seen > maxStamped:
			return fs.SkipAll
		case seen > 1 && entry.IsDir() && (entry.Name()[0] == '.' || slices.Contains(foreignFolders, entry.Name())):
			return fs.SkipDir
		case isCode(file):
			stamps = append(stamps, stamp(file))
		}
		return nil
	})
	return state.Hash(stamps...)
}

var foreignFolders = []string{"node_modules", "venv", "__pycache__"}
