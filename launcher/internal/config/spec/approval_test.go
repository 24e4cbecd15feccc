package spec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/history"
)

type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T) project {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	return project{t, dir}
}

func (p project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p project) write(name, text string) {
	path := filepath.Join(p.dir, name)
	p.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
}

func (p project) tryLoad(folder string) (*File, error) {
	return Load(&admit.Host{History: &history.Store{}}, filepath.Join(p.dir, folder, "mcp-box.yaml"))
}

func (p project) load(folder string) *File {
	p.t.Helper()
	f, err := p.tryLoad(folder)
	p.must(err)
	return f
}

const shellSpec = "version: 1\nservers: {shell: {}}\n"

func TestApprovalCoversTheTextTheLockAndThePlace(t *testing.T) {
	p := newProject(t)
	expect := func(folder, want string) {
		t.Helper()
		if err := p.load(folder).Approved(); !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	p.write("a/mcp-box.yaml", shellSpec)
	p.write("b/mcp-box.yaml", shellSpec)
	expect("a", "not allowed yet")
	p.must(p.load("a").Approve())
	expect("a", "<nil>")
	expect("b", "not allowed yet")
	p.write("a/mcp-box.lock", "")
	expect("a", "has changed")
	p.must(p.load("a").WriteLock([]byte("{}")))
	expect("a", "<nil>")
	p.write("a/mcp-box.yaml", shellSpec+"#")
	expect("a", "has changed")
}

func TestALinkCannotBorrowAnotherProjectsApproval(t *testing.T) {
	p := newProject(t)
	p.write("other/mcp-box.yaml", shellSpec)
	p.write("w/file", "")
	p.must(p.load("other").Approve())
	p.must(os.Symlink("../other", p.dir+"/w/sub"))
	p.must(p.load("w/sub").Approved()) // no sandbox can have made the link
	_, err := history.Begin("id", []admit.Exposure{{Folder: p.dir + "/w"}})
	p.must(err)
	if _, err := p.tryLoad("w/sub"); !strings.Contains(fmt.Sprint(err), "where a sandbox can write") {
		t.Errorf("got %v", err)
	}
}

// The text below stands for what users have stored as version 1. It never changes.
func TestTheCopyOfAnApprovedSpecStillOpens(t *testing.T) {
	p := newProject(t)
	p.write("mcp-box.yaml", shellSpec)
	p.must(p.load("").Approve())
	path, _ := p.load("").approval()
	p.write("mcp-box.yaml", "version: 1")
	for text, opens := range map[string]bool{
		`{"version":1,"spec":"dmVyc2lvbjogMQpzZXJ2ZXJzOiB7c2hlbGw6IHt9fQo=","lock":null}`: true,
		`{"version":1,"spec":"dmVyc2lvbjogMQ==","lock":null}`:                             false, // not what was approved
		`{`: false,
	} {
		p.must(os.WriteFile(path+".json", []byte(text), 0o600))
		if names := p.load("").LastApproved().Names(); slices.Equal(names, []string{"shell"}) != opens {
			t.Errorf("%s: %v", text, names)
		}
	}
}
