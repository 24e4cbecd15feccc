package main

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A session is the processes of one command, named by the shell's PID. The
// shell's process group is not enough: timeout(1) and job control make others.
type session int

// signal sends sig to the session, and reports whether anything in it was
// alive. Signal 0 only asks.
func (s session) signal(sig syscall.Signal) (alive bool) {
	pids, err := processes()
	if err != nil { // no /proc
		return unix.Kill(-int(s), sig) == nil
	}
	var others []int
	for _, pid := range pids {
		if sid, err := unix.Getsid(pid); err != nil || sid != int(s) {
			continue
		}
		if !isZombie(pid) {
			alive = true
			if pgid, _ := unix.Getpgid(pid); pgid != int(s) {
				others = append(others, pid)
			}
		} else if pid != int(s) {
			// As a container's PID 1, the server inherits orphans, which would
			// use up the process limit. Anywhere else this call does nothing.
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
	// Signalling the group is atomic, so it also reaches what was forked since
	// the listing. An error only means that the target has already gone.
	_ = unix.Kill(-int(s), sig)
	for _, pid := range others {
		_ = unix.Kill(pid, sig)
	}
	return alive
}

// killAfter gives the session some time to end, then kills it.
func (s session) killAfter(grace time.Duration) {
	for _, sig := range []syscall.Signal{0, syscall.SIGKILL} {
		deadline := time.Now().Add(grace)
		for s.signal(sig) && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

func processes() ([]int, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

func isZombie(pid int) bool {
	// The state follows the command's name, which may itself hold ") ".
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z"))
}
