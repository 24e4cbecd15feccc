package snapshot

import "golang.org/x/sys/unix"

const passThrough = unix.O_RDONLY

// mountPoints is empty here: a shared folder shows all that is below it.
func mountPoints() []string { return nil }

// Chmod follows no link.
func Chmod(dir int, name string, mode uint32) error {
	return unix.Fchmodat(dir, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

func hidesMappedWrites(string) bool { return false }
