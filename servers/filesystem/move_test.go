//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// snapshot describes path and all that it holds, without following links.
func snapshot(t *testing.T, path string, withTimes bool) string {
	t.Helper()
	var text strings.Builder
	must(t, filepath.Walk(path, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(name)
			must(t, err)
			content = string(data)
		}
		fmt.Fprintf(&text, "%q %v %q", strings.TrimPrefix(name, path), info.Mode(), content)
		if withTimes {
			fmt.Fprint(&text, " ", info.ModTime().UnixNano())
		}
		text.WriteByte('\n')
		return nil
	}))
	return text.String()
}

func mountTmpfs(t *testing.T, dir, size string) {
	t.Helper()
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
}

// listed returns a transfer that has copied nothing yet.
func listed(t *testing.T, dir, source, destination string) *transfer {
	t.Helper()
	from, to := placesIn(t, dir, source, destination)
	move := &transfer{from: from, to: to}
	must(t, move.list(t.Context(), ".", 0))
	return move
}

func placesIn(t *testing.T, dir, source, destination string) (from, to place) {
	t.Helper()
	s, err := newServer(nil, dir, io.Discard)
	must(t, err)
	return place{s.roots[0], source}, place{s.roots[0], destination}
}

// withoutPrivileges returns the text of f's error. It runs f on a thread that permissions bind even if we are root.
func withoutPrivileges(f func() error) string {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		var none [2]unix.CapUserData
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return fmt.Sprint(<-done)
}

func TestMovesBetweenMountsKeepEverything(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	dir := newWorkspace(t, files{
		"project/": "", "../other/": "", "../outside/secret": "kept",
		"script": "#!/bin/sh", "link": "-> ../outside", "dangling": "-> nowhere",
		"tree/a": "a", "tree/sub/b\xe9\n": "b", "tree/empty/": "", "tree/out": "-> ../../outside", "tree/in": "-> a",
	})
	other, outside := filepath.Dir(dir)+"/other", filepath.Dir(dir)+"/outside"
	bind(t, dir+"/project", dir+"/project", false)
	mountTmpfs(t, other, "1m")
	must(t, os.Link(dir+"/tree/a", dir+"/tree/sub/twin"))
	for name, mode := range map[string]fs.FileMode{
		"script": 0o751 | fs.ModeSetuid, "tree/a": 0o400, "tree/sub": 0o770 | fs.ModeSetgid, "tree/empty": 0o555,
	} {
		must(t, os.Chmod(dir+"/"+name, mode))
	}
	for i, name := range []string{"script", "link", "dangling", "tree", "tree/a", "tree/sub", "tree/in"} {
		old := unix.NsecToTimespec(1e18 + int64(i)*1_000_000_007)
		must(t, unix.UtimesNanoAt(unix.AT_FDCWD, dir+"/"+name, []unix.Timespec{old, old}, unix.AT_SYMLINK_NOFOLLOW))
	}
	f := startIn(t, dir, dir, other)
	everything, untouched := snapshot(t, filepath.Dir(dir), false), snapshot(t, outside, true)

	for _, name := range []string{"script", "link", "dangling", "tree"} {
		source := dir + "/" + name
		want := snapshot(t, source, true)
		for _, destination := range []string{dir + "/project/moved", other + "/moved", source} {
			contains(t, f.OK("move_file", args{"source": source, "destination": destination}), "Successfully moved")
			equal(t, snapshot(t, destination, true), want)
			if _, err := os.Lstat(source); err == nil {
				t.Errorf("%s is still there", source)
			}
			source = destination
		}
	}
	equal(t, snapshot(t, filepath.Dir(dir), false), everything)
	equal(t, snapshot(t, outside, true), untouched)
	must(t, os.Chmod(dir+"/tree/a", 0o600))
	must(t, os.WriteFile(dir+"/tree/a", []byte("shared"), 0))
	equal(t, f.onDisk("tree/sub/twin"), "shared")

	if err := syscall.Setxattr(dir+"/script", "user.note", []byte("kept"), 0); err == nil {
		f.OK("move_file", args{"source": "script", "destination": "project/script"})
		value := make([]byte, 4)
		_, err := syscall.Getxattr(dir+"/project/script", "user.note", value)
		must(t, err)
		equal(t, string(value), "kept")
	}
}

func TestFailedMovesBetweenMountsChangeNothing(t *testing.T) {
	if !ownMounts(t) {
		return
	}
	f := start(t, files{
		"a": "a", "project/file": "old", "project/empty/": "", "project/dangling": "-> nowhere", "small/": "",
		"project/out": "-> ../../outside", "../outside/": "", "tree/sub/a": "a", "alias/": "", "pipes/a": "a",
		"repo/a": "a", "repo/.git/x": "x", "holder/a": "a", "holder/pinned/x": "x", "ro/a": "a",
		"big/a": "a", "big/z": strings.Repeat("x", 1<<17),
	})
	mounts := map[string]bool{"project": false, "holder/pinned": false, "repo/.git": true, "ro": true}
	for name, readOnly := range mounts {
		bind(t, f.dir+"/"+name, f.dir+"/"+name, readOnly)
	}
	bind(t, f.dir+"/tree/sub", f.dir+"/alias", false)
	mountTmpfs(t, f.dir+"/small", "64k")
	must(t, syscall.Mkfifo(f.dir+"/pipes/fifo", 0o644))
	before := snapshot(t, filepath.Dir(f.dir), false)
	for _, c := range []struct{ source, destination, want string }{
		{"a", "project/file", "already exists"},
		{"a", "project/dangling", "already exists"},
		{"tree", "project/empty", "already exists"},
		{"a", "project/no/a", "create_directory"},
		{"a", "project/out/a", "outside allowed directories"},
		{"a", "ro/b", "read-only"},
		{"ro/a", "b", "read-only"},
		{"tree", "alias/tree", "into itself"},
		{"project", "small/project", "mount point"},
		{"holder", "project/holder", "holder/pinned: device or resource busy; it is a mount point"},
		{"repo", "project/repo", "nothing was moved: cannot remove " + f.dir + "/repo/.git"},
		{"pipes", "project/pipes", "pipes/fifo is a FIFO"},
		{"big/z", "small/z", "no space left"},
		{"big", "small/big", "small/big/z: no space left"},
	} {
		contains(t, f.Fail("move_file", args{"source": c.source, "destination": c.destination}), c.want)
		equal(t, snapshot(t, filepath.Dir(f.dir), false), before)
	}
}

func TestTransferChecksPermissionsFirst(t *testing.T) {
	for _, c := range []struct {
		name string
		mode fs.FileMode
		want string
	}{
		{"from", 0o555, "cannot remove"},
		{"from/tree/sub", 0o555, "cannot remove"},
		{"from/tree/sub/b", 0, "cannot copy"},
		{"to", 0o555, "cannot copy"},
	} {
		dir := newWorkspace(t, files{"from/tree/a": "a", "from/tree/sub/b": "b", "to/": ""})
		before := snapshot(t, dir, false)
		from, to := placesIn(t, dir, "from/tree", "to/tree")
		info, err := os.Stat(dir + "/" + c.name)
		must(t, err)
		must(t, os.Chmod(dir+"/"+c.name, c.mode))
		got := withoutPrivileges(func() error { return moveAcrossMounts(t.Context(), from, to) })
		must(t, os.Chmod(dir+"/"+c.name, info.Mode()))
		contains(t, got, "nothing was moved", c.want, "permission denied")
		equal(t, snapshot(t, dir, false), before)
	}
}

func TestInterruptedCopyLeavesNothing(t *testing.T) {
	for want, meanwhile := range map[string]func(dir string, cancel func()){
		"canceled":       func(_ string, cancel func()) { cancel() },
		"already exists": func(dir string, _ func()) { files{"moved/": ""}.create(t, dir) },
		"changed during the move": func(dir string, _ func()) {
			must(t, os.Remove(dir+"/tree/z"))
			files{"tree/z": "-> ../private"}.create(t, dir)
		},
	} {
		dir := newWorkspace(t, files{"tree/a": "a", "tree/z": "z", "private": "private"})
		move := listed(t, dir, "tree", "moved")
		ctx, cancel := context.WithCancel(t.Context())
		meanwhile(dir, cancel)
		before := snapshot(t, dir, false)
		contains(t, fmt.Sprint(move.copy(ctx)), want)
		equal(t, snapshot(t, dir, false), before)
		cancel()
	}
}

func TestTransferSaysWhatRemainsOfTheSource(t *testing.T) {
	f := start(t, files{"closed/a": "a", "tree/edited": "old", "tree/same": "same", "tree/sub/a": "a"})
	move := listed(t, f.dir, "closed/a", "a")
	must(t, move.copy(t.Context()))
	must(t, os.Chmod(f.dir+"/closed", 0o555))
	got := withoutPrivileges(func() error { return move.removeSource(t.Context()) })
	must(t, os.Chmod(f.dir+"/closed", 0o755))
	contains(t, got, "was copied to "+f.dir+"/a", "both now exist", "permission denied")
	equal(t, f.onDisk("closed/a")+f.onDisk("a"), "aa")

	move = listed(t, f.dir, "tree", "moved")
	want := snapshot(t, f.dir+"/tree", true)
	must(t, move.copy(t.Context()))
	files{"tree/edited": "newer", "tree/sub/added": "added"}.create(t, f.dir)
	got = fmt.Sprint(move.removeSource(t.Context()))
	contains(t, got, "only partly removed; 3 of its 5", "tree/sub: it changed during the move")
	equal(t, snapshot(t, f.dir+"/moved", true), want)
	equal(t, f.onDisk("tree/edited")+" "+f.onDisk("tree/sub/added"), "newer added")
	equal(t, fmt.Sprint(f.has("tree/same"), f.has("tree/sub/a")), "false false")
}
