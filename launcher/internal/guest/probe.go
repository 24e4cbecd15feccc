//go:build linux

package guest

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// hello reads what the kernel says of this process. What cannot be read counts
// as unprotected.
func hello() wire.Hello {
	status := map[string]string{}
	for line := range strings.Lines(readFile("/proc/self/status")) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.TrimSpace(value)
	}
	noNewPrivs, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) // gVisor's status lacks it
	h := wire.Hello{
		Version:    wire.Version,
		BootID:     strings.TrimSpace(readFile("/proc/sys/kernel/random/boot_id")),
		UID:        os.Getuid(),
		GID:        os.Getgid(),
		NoNewPrivs: noNewPrivs == 1,
		Confined:   strings.Contains(readFile("/proc/self/attr/current"), ":container_t:"),
		Seccomp:    status["Seccomp"] == "2",
		Mounts:     mounts(),
	}
	for _, set := range []string{"CapEff", "CapPrm", "CapBnd"} {
		bits, err := strconv.ParseUint(status[set], 16, 64)
		if err != nil {
			bits = ^uint64(0)
		}
		h.Capabilities |= bits
	}
	return h
}

func readFile(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func mounts() (table []wire.Mount) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(readFile("/proc/self/mountinfo")) {
		// ID PARENT DEVICE ROOT PATH OPTIONS [TAG...] - TYPE SOURCE OPTIONS
		before, after, _ := strings.Cut(line, " - ")
		fields := strings.Split(before, " ")
		if len(fields) < 6 {
			continue
		}
		fsType, _, _ := strings.Cut(after, " ")
		m := wire.Mount{
			Path:     unescape.Replace(fields[4]),
			Type:     fsType,
			ReadOnly: slices.Contains(strings.Split(fields[5], ","), "ro"),
			Whole:    fields[3] == "/",
		}
		var stat unix.Stat_t
		if unix.Stat(m.Path, &stat) == nil {
			m.Device, m.Inode, m.Owner = stat.Dev, stat.Ino, int(stat.Uid)
		}
		var enter uint32
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			enter = unix.X_OK
		}
		m.Unreadable = unix.Access(m.Path, unix.R_OK|enter) != nil
		m.Unwritable = unix.Access(m.Path, unix.W_OK|enter) != nil
		label := make([]byte, 256)
		if n, err := unix.Getxattr(m.Path, "security.selinux", label); err == nil {
			m.ForContainers = strings.HasSuffix(strings.TrimRight(string(label[:n]), "\x00"), ":container_file_t:s0")
		}
		table = append(table, m)
	}
	return table
}

func digests(paths []string) []string {
	all := make([]string, len(paths))
	for i, path := range paths {
		if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			all[i] = wire.Digest(file)
			_ = file.Close()
		} else if info, err := os.Stat(path); err == nil {
			all[i] = wire.Outline(info)
		} else if errors.Is(err, unix.EACCES) {
			all[i] = wire.Unreachable
		}
	}
	return all
}

// resolve returns the names that get an address from our own DNS, asked as a server would.
func (g *guest) resolve(names []string, local []uint16) (resolved []string) {
	if _, err := serveNetwork(g.session, local); err != nil {
		return nil
	}
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp4", "127.0.0.1:53")
	}}
	for _, name := range names {
		if _, err := resolver.LookupNetIP(context.Background(), "ip4", name+"."); err == nil {
			resolved = append(resolved, name)
		}
	}
	return resolved
}

// probe tries what the policy forbids. It sends no packet, and changes nothing
// that outlives the container.
func probe(p wire.Probe) *wire.Findings {
	f := &wire.Findings{
		RootWrite: errnoName(os.WriteFile("/.mcp-box-probe", nil, 0o600)),
		TmpExec:   errnoName(runFrom("/tmp")),
		Writable:  map[string]bool{},
		Readable:  map[string]bool{},
	}
	for _, path := range p.Paths {
		var fs unix.Statfs_t
		f.Writable[path] = unix.Statfs(path, &fs) != nil || fs.Flags&unix.ST_RDONLY == 0
		f.Readable[path] = !errors.Is(unix.Access(path, unix.R_OK), unix.EACCES)
	}
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			f.Interfaces = append(f.Interfaces, i.Name)
		}
	}
	f.MachineCPUs = runtime.NumCPU()
	readLimits(f)
	return f
}

// unpinned returns the folders that are not mount points. Each holds a mount
// point, so removing it fails either way, and the error tells which.
func unpinned(folders []string) (loose []string) {
	for _, folder := range folders {
		switch err := unix.Rmdir(folder); {
		case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EROFS):
		case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM): // which comes first, and hides the answer
		default:
			loose = append(loose, folder)
		}
	}
	return loose
}

// runFrom puts a script in dir, with this program as its interpreter, and runs it.
func runFrom(dir string) error {
	script := filepath.Join(dir, ".mcp-box-probe")
	if err := os.WriteFile(script, []byte("#!"+os.Args[0]+" true\n"), 0o700); err != nil {
		return errors.New("not writable")
	}
	return exec.Command(script).Run()
}

func errnoName(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return unix.ErrnoName(errno)
	} else if err != nil {
		return err.Error()
	}
	return ""
}
