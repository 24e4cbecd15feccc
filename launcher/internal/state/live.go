package state

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Owner identifies this state folder on this machine. It labels containers, so
// that a launcher judges only those whose claims it can see.
func Owner() string {
	hostname, _ := os.Hostname()
	return Hash(hostname, Dir())
}

// A Claim is a locked file that shows that a sandbox's launcher is alive.
type Claim struct {
	ID   string
	file *os.File
	bell *os.File // see OnStop
}

// NewClaim claims a new sandbox ID.
func NewClaim() (*Claim, error) {
	for {
		id := NewID()
		file, err := Open(Path(Live, id), os.O_RDWR|os.O_EXCL)
		if err != nil {
			return nil, err
		}
		if c, err := claim(id, file); !errors.Is(err, ErrBusy) {
			return c, Unwritable(err)
		}
		// A sweep took it for abandoned in the moment before we locked it.
	}
}

func claim(id string, file *os.File) (*Claim, error) {
	err := Flock(file, unix.LOCK_EX)
	if _, gone := os.Lstat(file.Name()); err == nil && gone != nil {
		err = ErrBusy
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Claim{ID: id, file: file}, nil
}

// Release ends the claim.
func (c *Claim) Release() {
	_ = os.Remove(Path(Lazy, c.ID))
	_ = c.bell.Close()
	_ = os.Remove(c.file.Name())
	_ = c.file.Close()
}

// Claimed reports whether a sandbox has a claim. After Abandoned's claims are
// released, that means that its launcher is alive.
func Claimed(id string) bool {
	_, err := os.Lstat(Path(Live, Slug(id)))
	return !errors.Is(err, os.ErrNotExist)
}

// Claims lists the IDs that are claimed.
func Claims() []string { return List(Path(Live)) }

// Abandoned takes over the claims of launchers that have died.
func Abandoned() (claims []*Claim) {
	for _, id := range Claims() {
		if file, err := os.OpenFile(Path(Live, id), os.O_RDWR, 0); err == nil {
			if c, err := claim(id, file); err == nil {
				claims = append(claims, c)
			}
		}
	}
	return claims
}
