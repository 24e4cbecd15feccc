package clients

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// maxFileSize bounds a client's file. Some keep their history in it.
const maxFileSize = 64 << 20

const byteOrderMark = "\ufeff"

// A file is a client's file as it was read. A missing one is empty.
type file struct {
	bom, text string
	exists    bool
	mode      fs.FileMode
}

func readFile(path string) (file, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file{}, nil
	case err != nil:
		return file{}, err
	case !info.Mode().IsRegular():
		return file{}, errors.New("it is not a regular file")
	case info.Size() > maxFileSize:
		return file{}, fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return file{}, err
	}
	f := file{text: strings.TrimPrefix(string(data), byteOrderMark), exists: true, mode: info.Mode().Perm()}
	f.bom = string(data[:len(data)-len(f.text)])
	if strings.Contains(f.text, "\x00") {
		return file{}, errors.New("it is UTF-16 or not text, and clients read UTF-8; save it as UTF-8")
	}
	for i, r := range f.text {
		if r == utf8.RuneError && !strings.HasPrefix(f.text[i:], string(r)) {
			return file{}, fmt.Errorf("%s is not UTF-8, which clients read; save it as UTF-8", position(f.text, i))
		}
	}
	return f, nil
}

func (c Client) read(path string) (*document, error) {
	f, err := readFile(path)
	if err == nil && !f.exists {
		err = fs.ErrNotExist
	}
	var d *document
	if err == nil {
		d, err = c.open(f.text)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return d, nil
}

// Read lists the servers in the file at path, by name. If there is no file,
// the error wraps fs.ErrNotExist.
func (c Client) Read(path string) ([]Existing, error) {
	d, err := c.read(path)
	if err != nil {
		return nil, err
	}
	var servers []Existing
	for _, name := range slices.Sorted(maps.Keys(d.servers)) {
		servers = append(servers, c.existing(name, d.servers[name]))
	}
	return servers, nil
}

// AsWritten returns the client as it would have to be to find the servers in a file that has them only
// under another client's key, and that key. For any other file it is c, and no key.
func (c Client) AsWritten(path string) (_ Client, key string) {
	d, err := c.read(path)
	if err != nil || len(d.servers) > 0 || len(c.servers) > 1 {
		return c, ""
	}
	for _, key := range []string{"mcpServers", "servers", "context_servers"} {
		if servers, _ := tableAt(d.top, []string{key}); len(servers) > 0 {
			c.servers = []string{key}
			return c, key
		}
	}
	return c, ""
}

// LocalProjects lists the folders for which the file at path holds servers that
// Read leaves out. See Local.
func (c Client) LocalProjects(path string) ([]string, error) {
	d, err := c.read(path)
	if err != nil || c.perProject == "" {
		return nil, err
	}
	var dirs []string
	projects, _ := d.top[c.perProject].(map[string]any)
	for _, dir := range slices.Sorted(maps.Keys(projects)) {
		if servers, _ := tableAt(projects, append([]string{dir}, c.servers...)); len(servers) > 0 {
			dirs = append(dirs, dir)
		}
	}
	return dirs, nil
}

// Write merges entries into the file at path, creating it if need be. An entry
// replaces its namesake's command, arguments and environment; the user's other
// settings in it stay. It returns the name of a copy of the old file, or "" if
// there was no file or nothing to change.
func (c Client) Write(path string, entries []Entry) (backup string, err error) {
	if err := c.checkAll(entries); err != nil {
		return "", err
	}
	// The folder is what update locks. If it cannot be made, writing will say why.
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	return update(path, func(text string) (string, error) { return c.with(text, entries) })
}

// Check returns the error that Write would find in entries or in the file at
// path, and changes nothing.
func (c Client) Check(path string, entries []Entry) error {
	if err := c.checkAll(entries); err != nil {
		return err
	}
	_, _, err := prepare(path, func(text string) (string, error) { return c.with(text, entries) })
	return err
}

// Remove deletes the named entries, which must run mcp-box, from the file at
// path. It returns the name of a copy of the old file, or "" if none of them
// was there.
func (c Client) Remove(path string, names []string) (backup string, err error) {
	return update(path, func(text string) (string, error) {
		shorter, err := c.less(text, names)
		if err != nil || shorter == text {
			return shorter, err
		}
		return c.original(path, shorter, names), nil
	})
}

// original undoes what Write added around an entry, such as the table of
// servers. Only a backup can tell whether that was there before: if adding and
// removing the entries would turn one into text, it is the text to keep.
func (c Client) original(path, text string, names []string) string {
	const recent = 20
	var entries []Entry
	for _, name := range names {
		entries = append(entries, Entry{Name: name, Command: "mcp-box"})
	}
	for n, oldest := countBackups(path), countBackups(path)-recent; n > max(oldest, 0); n-- {
		old, err := readFile(backupName(path, n))
		if err != nil || !old.exists {
			continue
		}
		d, err := c.open(old.text)
		if err != nil || slices.ContainsFunc(names, func(name string) bool { return d.servers[name] != nil }) {
			continue
		}
		if longer, err := c.with(old.text, entries); err == nil {
			if again, err := c.less(longer, names); err == nil && again == text {
				return old.text
			}
		}
	}
	return text
}

// prepare reads the file at path and returns its edited text.
func prepare(path string, edit func(string) (string, error)) (old file, text string, err error) {
	if atomicfile.InNixStore(path) {
		return old, "", fmt.Errorf("left %s alone: it leads into the Nix store; change it in your Nix configuration (without --write, the entry is printed)", path)
	}
	if old, err = readFile(path); err == nil {
		text, err = edit(old.text)
	}
	if err != nil {
		return old, "", fmt.Errorf("left %s alone: %w", path, err)
	}
	return old, text, nil
}

func update(path string, edit func(string) (string, error)) (backup string, err error) {
	defer atomicfile.Lock(path)()
	old, text, err := prepare(path, edit)
	if err != nil || text == old.text {
		return "", err
	}
	if old.exists {
		if backup, err = saveBackup(path, old); err != nil {
			return "", fmt.Errorf("left %s alone: make a backup: %w", path, err)
		}
	}
	// A running client takes no lock.
	if now, err := readFile(path); err != nil || now != old {
		return "", fmt.Errorf("left %s alone: another program has just changed it; try again", path)
	}
	return backup, atomicfile.Write(path, []byte(old.bom+text), 0o600)
}

// backupName returns the name of the nth backup, from 1. It may hold credentials, so it is
// beside path and not beside a link's target, and for a project's file it is in the state folder.
func backupName(path string, n int) string {
	if slices.ContainsFunc(table, func(c Client) bool { return c.ProjectOf(path, state.Home()) != "" }) {
		path = state.Path(state.Backups, fmt.Sprintf("%.12s", state.Hash(path)), filepath.Base(path))
	}
	if n == 1 {
		return path + ".mcp-box.bak"
	}
	return fmt.Sprintf("%s.mcp-box.%d.bak", path, n)
}

func countBackups(path string) (n int) {
	for ; ; n++ {
		if _, err := os.Lstat(backupName(path, n+1)); err != nil {
			return n
		}
	}
}

// saveBackup writes the next backup, unless the last one is the same. It never
// replaces a file or follows a link.
func saveBackup(path string, old file) (string, error) {
	n := countBackups(path)
	if n > 0 {
		if last, err := readFile(backupName(path, n)); err == nil && last == old {
			return backupName(path, n), nil
		}
	}
	name := backupName(path, n+1)
	if err := atomicfile.Create(name, []byte(old.bom+old.text), old.mode); err != nil {
		return "", err
	}
	return name, nil
}
