package serve

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// Temporary returns a note for the model if what is written at path ends with the
// sandbox, and otherwise "". The path need not exist.
func Temporary(path string) string {
	if Mode(os.Getenv) == "" || !slices.Contains(scratchDevices(), deviceOf(path)) {
		return ""
	}
	if Mode(os.Getenv) == "none" {
		return "This is in the sandbox's memory, and is lost when the server stops: no folder was granted. " +
			"To keep files, the user can add `--workspace DIR` to the mcp-box command."
	}
	return "This is in the sandbox's memory, and is lost when the server stops. Only files in a granted folder, " +
		"such as " + Folder() + ", are kept."
}

// scratchDevices are those of the sandbox's own folders. A granted folder may be on a tmpfs too, but on the host's.
var scratchDevices = sync.OnceValue(func() (devices []uint64) {
	scratch := []string{"/tmp", "/var/tmp", "/run", "/dev", "/dev/shm", os.Getenv("HOME")}
	if os.Getenv("MCP_BOX_WORKSPACE") == "none" {
		scratch = append(scratch, Workspace)
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("tmpfs"))
	for _, m := range mounts {
		if m.Root == "/" && slices.Contains(scratch, m.Mountpoint) {
			devices = append(devices, deviceOf(m.Mountpoint))
		}
	}
	return devices
})

// deviceOf returns the device of path, or of the nearest folder above it that exists.
func deviceOf(path string) uint64 {
	for ; ; path = filepath.Dir(path) {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil || path == filepath.Dir(path) {
			return uint64(stat.Dev) //nolint:unconvert // its type depends on the system
		}
	}
}
