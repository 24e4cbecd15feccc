package admit

import (
	"os"

	"golang.org/x/sys/unix"
)

// noAccess opens a file only in order to refer to it.
const noAccess = unix.O_EVTONLY | unix.O_NONBLOCK

// bootID is empty here: containers run on another kernel, in a virtual machine.
func bootID() string { return "" }

// openExactly opens a path that must have no link in it.
func openExactly(path string, flag int) (*os.File, error) {
	return os.OpenFile(path, flag|unix.O_NOFOLLOW_ANY, 0)
}

// oneEntry is false here, since we cannot ask the virtual machine's kernel.
func oneEntry(_, _ string) bool { return false }

// mountPoints is empty here: a shared folder shows all that is below it.
func mountPoints() map[string]bool { return nil }

// countsSubfolders is false here, where a folder's link count includes its files.
func countsSubfolders(string) bool { return false }
