// Package specedit changes a spec's text, and leaves its comments and layout alone. Each
// change is parsed again, and refused unless the spec then says exactly what was meant.
package specedit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/atomicfile"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

// An Entry is a server as a spec's text has it, with its paths as they are written.
type Entry struct {
	Name, Server string
	Args         []string
	Exec         bool
	Grants       policy.Grants
}

// EntryOf returns a server as it was written.
func EntryOf(s spec.Server) Entry { return Entry{s.Name, s.Written, s.Args, s.Exec, s.WrittenGrants} }

// Equal reports whether two entries say the same.
func (e Entry) Equal(other Entry) bool {
	return e.Name == other.Name && e.Server == other.Server && e.Exec == other.Exec &&
		slices.Equal(e.Args, other.Args) && slices.Equal(e.Grants.Flags(), other.Grants.Flags())
}

// An Edit is a spec with changes that are not saved yet.
type Edit struct {
	Path string
	// Before is the spec as it was read, or nil if there was none.
	Before *spec.File
	// Servers are those that it would have now.
	Servers []spec.Server

	text string // with LF line endings
}

// Open reads the spec at an absolute path, which need not exist.
func Open(h *admit.Host, path string) (e *Edit, err error) {
	e = &Edit{Path: path}
	if _, missing := os.Lstat(path); missing == nil {
		if e.Before, err = spec.Load(h, path); err != nil {
			return nil, err
		}
		text, _ := safetext.Decode(e.Before.Text()) // Load has checked it
		e.text, e.Servers = string(text), e.Before.Servers
	}
	return e, nil
}

func (e *Edit) entries() (entries []Entry) {
	for _, s := range e.Servers {
		entries = append(entries, EntryOf(s))
	}
	return entries
}

// take accepts a text that holds exactly the wanted servers, in any order.
func (e *Edit) take(text string, want []Entry) error {
	if _, err := spec.Parse(e.Path, []byte(Text(want...))); err != nil {
		_, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), e.Path+":"), ": ") // its lines are not the file's
		return errors.New(cause)
	}
	servers, err := spec.Parse(e.Path, []byte(text))
	next := Edit{Servers: servers}
	byName := func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }
	got := slices.SortedFunc(slices.Values(next.entries()), byName)
	if err != nil || !slices.EqualFunc(got, slices.SortedFunc(slices.Values(want), byName), Entry.Equal) {
		return errLayout
	}
	if len(text) > spec.MaxSize {
		return fmt.Errorf("it would be over %d KiB; name another spec with -f", spec.MaxSize>>10)
	}
	e.text, e.Servers = text, servers
	return nil
}

// Add adds servers whose names are free.
func (e *Edit) Add(added ...Entry) error {
	if len(added) == 0 {
		return nil
	}
	text, err := addTo(e.text, added)
	if err != nil {
		return err
	}
	return e.take(text, append(e.entries(), added...))
}

// Remove takes a server out.
func (e *Edit) Remove(name string) error {
	d := &document{text: e.text}
	d.remove([]string{"servers"}, name)
	return e.take(d.text, slices.DeleteFunc(e.entries(), func(s Entry) bool { return s.Name == name }))
}

// SetGrants changes a server's grants. In a list, what stays must come before what is new.
func (e *Edit) SetGrants(name string, grants policy.Grants) error {
	want := e.entries()
	i := slices.IndexFunc(want, func(s Entry) bool { return s.Name == name })
	d, before := &document{text: e.text, keepComments: true}, settingsOf(want[i].Grants)
	for n, now := range settingsOf(grants) {
		d.change([]string{"servers", name}, before[n], now)
	}
	want[i].Grants = grants
	return e.take(d.text, want)
}

// Check returns what would keep the changes from being saved.
func (e *Edit) Check() error {
	system := spec.InProject(state.SystemConfigDir)
	_, noSystem := os.Stat(system)
	unwritten := &spec.File{Path: e.Path}
	_, noLock := os.Lstat(unwritten.LockPath())
	switch {
	case atomicfile.InNixStore(e.Path):
		return fmt.Errorf("%s leads into the Nix store; change your Nix configuration, or name another spec with -f",
			e.Path)
	case e.Before == nil && e.Path == spec.DefaultPath() && noSystem == nil:
		return fmt.Errorf("creating %s would hide the servers of %s; name another spec with -f", e.Path, system)
	case e.Before == nil && noLock == nil && !unwritten.Trusted():
		return fmt.Errorf("a new spec there would take on the lock %s; choose another folder", unwritten.LockPath())
	}
	return e.Before.Approved() // approving the result must approve nothing that the user has not seen
}

// Bytes is the spec's new text, saved as the old one was.
func (e *Edit) Bytes() []byte {
	text := e.text
	if e.Before != nil && bytes.Contains(e.Before.Text(), []byte("\r\n")) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if e.Before != nil && bytes.HasPrefix(e.Before.Text(), []byte("\ufeff")) {
		text = "\ufeff" + text
	}
	return []byte(text)
}

// Save writes the spec, and leaves it approved.
func (e *Edit) Save(h *admit.Host) (*spec.File, error) {
	if err := e.Check(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(e.Path), 0o700); err != nil {
		return nil, err
	}
	defer atomicfile.Lock(e.Path)()
	var old, lock []byte
	if e.Before != nil {
		old, lock = e.Before.Text(), e.Before.Lock
	}
	errChanged := fmt.Errorf("%s was changed by something else just now; try again", e.Path)
	if now, _ := os.ReadFile(e.Path); !bytes.Equal(now, old) {
		return nil, errChanged
	}
	if bytes.Equal(old, e.Bytes()) {
		return e.Before, nil
	}
	if err := atomicfile.Write(e.Path, e.Bytes(), 0o600); err != nil {
		return nil, err
	}
	// Approve what was written, and not what a sandbox may have put there since.
	written, err := spec.Load(h, e.Path)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(written.Text(), e.Bytes()) || !written.Trusted() && !bytes.Equal(written.Lock, lock) {
		return nil, errChanged
	}
	return written, written.Approve()
}
