package admit

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// BootID identifies the running kernel.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Identify returns the file at path, which must have no link in it. The path is
// read back from the open file, so a link swapped in at any moment shows.
func Identify(path string) (Identity, error) {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return Identity{}, err
	}
	defer file.Close()
	if opened, err := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd())); err != nil || opened != path {
		return Identity{}, fmt.Errorf("%s has become a link", path)
	}
	info, err := file.Stat()
	if err != nil {
		return Identity{}, err
	}
	return identity(info), nil
}
