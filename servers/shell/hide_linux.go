package main

import (
	"os"

	"golang.org/x/sys/unix"
)

// hideStreams keeps commands, which have the server's UID, from opening the
// protocol's stdin and stdout through /proc.
func hideStreams() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}
