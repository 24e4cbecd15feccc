package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/state"
)

type unrecorded struct{}

func (unrecorded) Record(string, audit.Fields) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFolder(t *testing.T) string {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	return dir
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o644))
}

func random(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// start begins a session, which is live until end is called.
func start(t *testing.T, folders ...admit.Exposure) (r *Recorder, end func()) {
	claim, err := state.NewClaim()
	must(t, err)
	r = Start(Config{ID: claim.ID, Server: "test", Folders: folders, Audit: unrecorded{}, Warnf: t.Logf, Mask: strings.Clone, Off: "do without"})
	must(t, r.AwaitFirst(context.Background()))
	return r, func() { r.Close(); claim.Release() }
}

func call(r *Recorder, server func()) (audit.Fields, error) {
	if err := r.Prepare(); err != nil {
		return nil, err
	}
	_, end, err := r.Begin("tool", "{}")
	if err != nil {
		return nil, err
	}
	server()
	return end(true), nil
}

func stored() (bytes int64) {
	for _, size := range listObjects() {
		bytes += size
	}
	return bytes
}

func has(t *testing.T, text string) (found bool) {
	must(t, filepath.WalkDir(storePath(), func(path string, entry fs.DirEntry, err error) error {
		info, _ := entry.Info()
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		data, _ := os.ReadFile(path)
		found = found || bytes.Contains(data, []byte(text))
		return err
	}))
	return found
}

func TestContentIsStoredOnce(t *testing.T) {
	dir, data := newFolder(t), random(1, 3*Piece+5)
	write(t, dir+"/a", data)
	write(t, dir+"/copy", data)
	for range 3 {
		r, end := start(t, admit.Exposure{Folder: dir})
		_, err := call(r, func() { data[Piece]++; write(t, dir+"/a", data) })
		must(t, err)
		end()
	}
	if want := int64(6 * Piece); stored() < want || stored() > want+Piece/8 || Used() < stored() {
		t.Errorf("three pieces, and three changes to one, take %d bytes; the ledger says %d", stored(), Used())
	}
}

func TestWhatTheServerCannotChangeIsNotCopied(t *testing.T) {
	dir := newFolder(t)
	for _, name := range []string{".git/config", ".env", ".envrc", "node_modules/x", "target/debug/x", "target/kept", "my_node_modules/kept"} {
		write(t, dir+"/"+name, []byte("the text of "+name))
	}
	withheld := func(name string, hidden bool) admit.Withheld {
		return admit.Withheld{Path: dir + "/" + name, Inode: Stat(dir + "/" + name).Inode, Hidden: hidden}
	}
	r, end := start(t, admit.Exposure{Folder: dir, Withheld: []admit.Withheld{withheld(".git", false), withheld(".env", true), withheld(".envrc", false)}})
	defer end()
	for name, want := range map[string]bool{".": false, "node_modules/x": false, "target/debug": false, "target/kept": true, "my_node_modules": true} {
		if has(t, "the text of "+name) != want {
			t.Errorf("%s is saved: %v", name, !want)
		}
	}
	for _, name := range []string{".env", ".envrc"} { // as an editor saves, which drops the cover
		write(t, dir+"/new", []byte("the new "+name+"."))
		must(t, os.Rename(dir+"/new", dir+"/"+name))
	}
	fields, err := call(r, func() { write(t, dir+"/.git/HEAD", nil); write(t, dir+"/.envrc", nil) })
	must(t, err)
	if has(t, "the new .env.") || !has(t, "the new .envrc.") || fields["paths"] != 1 {
		t.Errorf("only the protected file must be followed once it is replaced; the call has %v", fields)
	}
}

func TestOldSessionsMakeRoomAndTodaysDoNot(t *testing.T) {
	dir := newFolder(t)
	must(t, Limits{Format, 8 * Piece, 30 * day}.Write())
	var ids []string
	for i := range 10 {
		r, end := start(t, admit.Exposure{Folder: dir})
		_, err := call(r, func() { write(t, dir+"/a", random(byte(i), 2*Piece)) })
		must(t, err)
		ids = append(ids, r.ID)
		end()
		must(t, os.Chtimes(journalPath(r.ID), time.Time{}, time.Now().Add(time.Duration(i)*time.Minute-2*precious)))
		if stored() > 8*Piece {
			t.Fatalf("the store has %d bytes", stored())
		}
	}
	_, first := Read(ids[0])
	last, err := Read(ids[9])
	if must(t, err); !errors.Is(first, fs.ErrNotExist) {
		t.Errorf("the first session gives %v", first)
	}
	changes, err := last.Steps[len(last.Steps)-1].Changes()
	if last.Steps[len(last.Steps)-1].Between {
		changes, err = last.Steps[len(last.Steps)-2].Changes()
	}
	var old bytes.Buffer
	if must(t, errors.Join(err, changes[0].Before.Copy(&old))); !bytes.Equal(old.Bytes(), random(8, 2*Piece)) {
		t.Error("the last session has lost what it replaced")
	}

	r, end := start(t, admit.Exposure{Folder: dir})
	for i := byte(20); err == nil && i < 30; i++ {
		_, err = call(r, func() { write(t, dir+"/a", random(i, 2*Piece)) })
	}
	if err == nil || !strings.Contains(err.Error(), "limit of 8m") || stored() > 8*Piece {
		t.Fatalf("with %d bytes stored, a call gets %v", stored(), err)
	}
	end()
	r, end = start(t, admit.Exposure{Folder: dir})
	defer end()
	if _, err = call(r, func() {}); err == nil {
		t.Error("a restart has pushed the day's changes out")
	}
	must(t, Limits{Format, 20 * Piece, 1000}.Write())
	_, err = call(r, func() {})
	must(t, err)
}

func TestAFolderThatCannotFitIsNotCopiedAndPushesNothingOut(t *testing.T) {
	dir, large := newFolder(t), t.TempDir()
	must(t, Limits{Format, 2 * Piece, 1000}.Write())
	write(t, dir+"/a", []byte("small"))
	_, end := start(t, admit.Exposure{Folder: dir})
	end()
	for i := range 3 {
		write(t, fmt.Sprint(large, "/", i), random(byte(i), Piece))
	}
	large, _ = filepath.EvalSymlinks(large)
	r, end := start(t, admit.Exposure{Folder: large})
	defer end()
	if _, err := call(r, func() {}); err == nil || !strings.Contains(err.Error(), "take 3MiB") || stored() > Piece/8 || len(List()) != 2 {
		t.Errorf("with %d bytes in %d sessions, a call gets %v", stored(), len(List()), err)
	}
	if Fits(context.Background(), []string{large}) == nil || Fits(context.Background(), []string{dir}) != nil {
		t.Error("Fits disagrees")
	}
}

func TestSessionsExpire(t *testing.T) {
	dir := newFolder(t)
	write(t, dir+"/a", []byte("last month's"))
	r, end := start(t, admit.Exposure{Folder: dir})
	end()
	write(t, dir+"/a", []byte("today's"))
	for _, path := range []string{journalPath(r.ID), storePath(sweptFile)} {
		must(t, os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -31)))
	}
	if !has(t, "last month's") {
		t.Fatal("it was never there")
	}
	_, end = start(t, admit.Exposure{Folder: dir})
	if end(); has(t, "last month's") || !has(t, "today's") || len(List()) != 1 {
		t.Errorf("there are %d sessions", len(List()))
	}
}

func TestAfterAPowerCutLostObjectsAreStoredAgain(t *testing.T) {
	dir := newFolder(t)
	write(t, dir+"/a", []byte("the content"))
	time.Sleep(30 * time.Millisecond)
	r, end := start(t, admit.Exposure{Folder: dir})
	object := storePath(objectsDir, r.tree.top.children[0].children[0].Hash.file())
	end()
	must(t, os.Truncate(object, 0))
	_, end = start(t, admit.Exposure{Folder: dir})
	if end(); !has(t, "the content") {
		t.Error("the empty object was trusted")
	}
}

func TestAHostileTreeIsBounded(t *testing.T) {
	dir := newFolder(t)
	r, end := start(t, admit.Exposure{Folder: dir})
	defer end()
	fields, err := call(r, func() {
		must(t, os.MkdirAll(dir+strings.Repeat("/d", 300), 0o755))
		must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
		must(t, os.Symlink("/", dir+"/root"))
		for i := range 1500 {
			write(t, fmt.Sprint(dir, "/f", i), nil)
		}
	})
	if must(t, err); fields["paths"] != maxDepth+1+2+1500 || len(fields["added"].([]string)) != maxRecorded {
		t.Errorf("the record has %v paths", fields["paths"])
	}
	s, err := Read(r.ID)
	if must(t, err); len(s.Skipped()) != 2 {
		t.Errorf("the skipped paths are %.200v", s.Skipped())
	}
}

func TestLongPathsCountAsMany(t *testing.T) {
	dir := newFolder(t)
	r, end := start(t, admit.Exposure{Folder: dir})
	defer end()
	fields, err := call(r, func() {
		root, err := os.OpenRoot(dir)
		must(t, err)
		deep := strings.Repeat(strings.Repeat("n", 255)+"/", 199)
		must(t, root.MkdirAll(deep, 0o755))
		bottom, err := root.OpenRoot(deep)
		must(t, err)
		for i := range 6000 {
			must(t, bottom.WriteFile(fmt.Sprint(i), nil, 0o644))
		}
	})
	if must(t, err); fields["paths"] != 199 || r.Prepare() == nil {
		t.Errorf("%v paths were followed", fields["paths"])
	}
}

func TestAFileThatKeepsChangingIsNotTakenForSaved(t *testing.T) {
	dir := newFolder(t)
	write(t, dir+"/a", make([]byte, 32*Piece))
	file, err := os.OpenFile(dir+"/a", os.O_WRONLY, 0)
	must(t, err)
	go func() {
		for n := 0; err == nil; n++ {
			_, _ = file.WriteAt([]byte{byte(n)}, 0)
			_, err = file.WriteAt([]byte{byte(n)}, 31*Piece)
		}
	}()
	defer file.Close()
	r, end := start(t, admit.Exposure{Folder: dir})
	defer end()
	var text bytes.Buffer
	if e := r.tree.top.children[0].children[0]; e.HasContent() && (e.Copy(&text) != nil || text.Bytes()[0]-text.Bytes()[31*Piece] > 1) {
		t.Error("a torn copy was saved")
	}
}

func TestVersion1Opens(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	must(t, os.CopyFS(storePath(), os.DirFS("testdata/v1")))
	var got []string
	for _, id := range []string{"0123456789ab", "ba9876543210"} {
		s, err := Read(id)
		must(t, err)
		for _, step := range s.Steps {
			changes, err := step.Changes()
			must(t, err)
			for _, c := range changes {
				var text strings.Builder
				if c.Before.HasContent() {
					must(t, c.Before.Copy(&text))
				}
				got = append(got, fmt.Sprintf("%s%v %s %s %o %s", s.UndoOf, step.Calls, c.Verb(), filepath.Base(c.Path), c.Before.Mode, &text))
			}
		}
	}
	const want = "[{1 tool {}}] changed a 644 old|[{1 tool {}}] deleted link 777 a|[{1 tool {}}] added sub 0 |0123456789ab[] changed a 644 new"
	if limits, err := ReadLimits(); strings.Join(got, "|") != want || err != nil || limits.String() != "1g and 7d" {
		t.Errorf("it has %q, and the limits %v, %v", strings.Join(got, "|"), limits, err)
	}

	write(t, journalPath("ffffffffffff"), []byte(`{"event":"open","version":2}`+"\n"))
	before := stored()
	if _, err := Collect(context.Background(), Collection{Limits: Limits{Format, 1 << 30, 1000}}); err == nil ||
		!strings.Contains(err.Error(), "upgrade mcp-box") || stored() != before {
		t.Errorf("with a newer session in the store, a collection gives %v", err)
	}
}

func FuzzListing(f *testing.F) {
	f.Add(Entry{Name: "a\xff", Kind: Link, Settled: true, Mode: 0o777, Size: 3, Ctime: -1}.appendTo([]byte{Format}))
	f.Fuzz(func(t *testing.T, listing []byte) {
		entries, err := decode(listing)
		again := []byte{Format}
		for _, e := range entries {
			again, _ = e.appendTo(again), e.Kind.String()+e.Skip.String()
		}
		if err == nil && !bytes.Equal(again, listing) {
			t.Errorf("it is written back as %q", again)
		}
	})
}

func FuzzJournal(f *testing.F) {
	journals, _ := filepath.Glob("testdata/v1/sessions/*")
	for _, path := range journals {
		text, _ := os.ReadFile(path)
		f.Add(text)
		f.Add(text[len(text)/2:])
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		whole, err := readSession("id", bytes.NewReader(text))
		if err != nil {
			return
		}
		if cut, err := readSession("id", bytes.NewReader(text[:len(text)/2])); err != nil || len(cut.Steps) > len(whole.Steps) {
			t.Errorf("half of it gives %v, %v", cut, err)
		}
	})
}
