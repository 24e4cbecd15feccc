package state

import (
	"os"

	"golang.org/x/sys/unix"
)

// A session that may have no container has a named pipe, by which ps finds it and stop reaches it.
// Unlike a signal, that cannot go to the wrong process.

// What can be asked of it.
const askStop, askSleep = '\n', 's'

// OnStop calls stop or sleep when someone asks for that, until the claim is released.
func (c *Claim) OnStop(stop, sleep func()) (err error) {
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
		for asked := make([]byte, 1); ; sleep() {
			if n, _ := bell.Read(asked); n == 0 {
				return
			} else if asked[0] != askSleep {
				stop()
				return
			}
		}
	}()
	return nil
}

// Stoppable lists the IDs of the sessions that listen for AskToStop.
func Stoppable() []string { return List(Path(Lazy)) }

// AskToStop reports whether a session was there to hear it.
func AskToStop(id string) bool { return ask(id, askStop) }

// AskToSleep has a session end its sandbox, unless that is busy. The next request starts another.
func AskToSleep(id string) bool { return ask(id, askSleep) }

func ask(id string, what byte) bool {
	bell, err := os.OpenFile(Path(Lazy, Slug(id)), os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer bell.Close()
	_, err = bell.Write([]byte{what})
	return err == nil
}
