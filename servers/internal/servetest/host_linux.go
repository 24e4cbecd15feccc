package servetest

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal compares two texts.
func Equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.2000q\nwant %.2000q", got, want)
	}
}

// NeedProgram skips the test if a program is missing, or fails it under MCP_BOX_TEST_STRICT.
func NeedProgram(t testing.TB, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("MCP_BOX_TEST_STRICT") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("skipped: %s is not installed", name)
	}
}

// OwnMounts reports whether the test is in a mount namespace of its own. If it
// is not, it runs the test again in one, and the caller should return.
func OwnMounts(t *testing.T) bool {
	t.Helper()
	if os.Getenv("TEST_OWN_MOUNTS") != "" {
		if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
			t.Skip(err)
		}
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TEST_OWN_MOUNTS=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil || strings.Contains(string(out), "--- SKIP: "+t.Name()+" ") {
		t.Skipf("skipped: no mount namespace could be made: %v\n%s", err, out)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// Bind mounts from on to until the test ends.
func Bind(t *testing.T, from, to string, readOnly bool) {
	t.Helper()
	Must(t, syscall.Mount(from, to, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { Must(t, syscall.Unmount(to, syscall.MNT_DETACH)) })
	if readOnly {
		// A user namespace may not clear the flags that the mount came with.
		var mount syscall.Statfs_t
		Must(t, syscall.Statfs(to, &mount))
		kept := uintptr(mount.Flags) & (syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC)
		Must(t, syscall.Mount("", to, "", kept|syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	}
}
