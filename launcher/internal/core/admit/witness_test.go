package admit

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

func TestOnAnotherKernelOnlyTheHeldFilesPass(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	ours, theirs, stale := dir+"/ours", dir+"/theirs", "/w/"+markPrefix+"OLD"
	for _, side := range []string{ours, theirs} {
		err := errors.Join(os.MkdirAll(side+"/w", 0o755), os.WriteFile(side+"/f", []byte(side), 0o644),
			os.WriteFile(side+stale, nil, 0o444), os.Chtimes(side+stale, time.Time{}, time.Unix(1, 0)))
		if err != nil {
			t.Fatal(err)
		}
	}
	plan := &Plan{covering: &covering{}}
	plan.policy.Mounts = []policy.Mount{
		{Role: policy.RoleMount, Source: ours + "/w", Target: "/w"}, {Role: policy.RoleMount, Source: ours + "/f", Target: "/f"},
	}
	hold, err := plan.Hold()
	if err != nil {
		t.Fatal(err)
	}
	defer hold.Release()
	check := func(side, want string) {
		t.Helper()
		unshared, _ := hold.Unshared(func(paths []string) (digests []string, _ error) {
			for _, path := range paths {
				file, _ := os.Open(side + path)
				digests = append(digests, wire.Digest(file))
				_ = file.Close()
			}
			return digests, nil
		})
		var got []string
		for _, m := range unshared {
			got = append(got, m.Target)
		}
		if left, _ := os.ReadDir(ours + "/w"); strings.Join(got, " ") != want || len(left) > 0 {
			t.Errorf("with the files of %s, %q are unshared, want %q; left behind: %v", side, got, want, left)
		}
	}
	check(ours, "")
	check(theirs, "/w /f")
	for _, swappedIn := range []string{theirs + "/f", "/dev/null", dir + "/nothing"} {
		if err := errors.Join(os.Remove(ours+"/f"), os.Symlink(swappedIn, ours+"/f")); err != nil {
			t.Fatal(err)
		}
		check(ours, "/f")
	}
}
