package state

import (
	"os"

	"golang.org/x/sys/unix"
)

// A session that may have no container has a named pipe, by which ps finds it and stop reaches it.
// Unlike a signal, that cannot go to the wrong process.

// OnStop calls stop when someone asks for that, until the claim is released.
func (c *Claim) OnStop(stop func()) (err error) {
	if err := os.MkdirAll(Path(Lazy), 0o700); err != nil {
		return err
	}
	if err := unix.Mkfifo(Path(Lazy, c.ID), 0o600); err != nil {
		return err
	}
	bell, err := os.OpenFile(Path(Lazy, c.ID), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	c.bell = bell
	go func() {
		if n, _ := bell.Read(make([]byte, 1)); n > 0 {
			stop()
		}
	}()
	return nil
}

// Stoppable lists the IDs of the sessions that listen for AskToStop.
func Stoppable() []string { return List(Path(Lazy)) }

// AskToStop reports whether a session was there to hear it.
func AskToStop(id string) bool {
	bell, err := os.OpenFile(Path(Lazy, Slug(id)), os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer bell.Close()
	_, err = bell.WriteString("\n")
	return err == nil
}
