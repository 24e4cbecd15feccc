//go:build linux

package guest

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/wire"
)

// A node logs all that a container writes, but not what an exec does. So in a pod the launcher
// execs Link, which hands its streams to PID 1 through this socket, before any other code runs.
const linkSocket = "@mcp-box-link"

const (
	// linkTimeout ends a pod whose launcher has gone meanwhile. A busy node is slow to tell of its start.
	linkTimeout = time.Minute
	// unanswered is how long the API must stay silent to count as out of reach. It is in the same cluster.
	unanswered = 400 * time.Millisecond
	// policyLag is how long a cluster has to apply its NetworkPolicy to a new pod.
	policyLag = 5 * time.Second
)

// A pod is what a guest has to know in a cluster.
type pod struct {
	api     []string // its addresses
	link    int      // the process
	reached chan string
}

// ServeInPod is Serve in a cluster. endpoints are addresses of its API, besides that of its service.
func ServeInPod(endpoints []string) (int, error) {
	p := &pod{reached: make(chan string, 1)}
	service := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	for _, address := range append(endpoints, service) {
		if _, err := netip.ParseAddrPort(address); err == nil { // a name would need the DNS that it must not have
			p.api = append(p.api, address)
		}
	}
	for _, entry := range os.Environ() { // which the kubelet sets in any case
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "KUBERNETES_SERVICE_") || strings.HasPrefix(name, "KUBERNETES_PORT") {
			_ = os.Unsetenv(name)
		}
	}
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}) // a dump would put secrets on the node's disk
	go p.watchNetwork()
	return serve(p)
}

// watchNetwork goes on looking while the command runs, since a policy can be dropped, or a route come late.
func (p *pod) watchNetwork() {
	reached := p.reach()
	for began := time.Now(); reached != "" && time.Since(began) < policyLag; reached = p.reach() {
		time.Sleep(200 * time.Millisecond)
	}
	if p.reached <- reached; reached != "" {
		return
	}
	for time.Sleep(time.Second); p.reach() == ""; {
		time.Sleep(wire.Pulse)
	}
	os.Exit(wire.StatusReached)
}

// reach returns an address of the API that takes a connection, or "". It tries each twice, in case a packet is lost.
// The kernel makes the connections, so a guest that is starved of time cannot miss one. What cannot be tried counts as reached.
func (p *pod) reach() (reached string) {
	tried := map[int]string{}
	for _, wait := range []time.Duration{unanswered / 4, unanswered * 3 / 4} {
		for _, address := range p.api {
			fd, err := knock(netip.MustParseAddrPort(address))
			if err != nil {
				reached = fmt.Sprintf("%s, for all that can be told (%v)", address, err)
			} else if fd >= 0 {
				tried[fd] = address
			}
		}
		time.Sleep(wait)
	}
	for fd, address := range tried {
		if _, err := unix.Getpeername(fd); err == nil {
			reached = address
		}
		_ = unix.Close(fd)
	}
	return reached
}

// knock begins a connection. It returns -1 if the network refuses that at once.
func knock(to netip.AddrPort) (fd int, err error) {
	family, refusals := unix.AF_INET6, []error{unix.ECONNREFUSED, unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EPERM, unix.EACCES}
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	} else { // in a pod that has only IPv4
		refusals = append(refusals, unix.EAFNOSUPPORT, unix.EADDRNOTAVAIL)
	}
	if fd, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err == nil {
		if err = unix.Connect(fd, address); err == nil || errors.Is(err, unix.EINPROGRESS) {
			return fd, nil
		}
		_ = unix.Close(fd)
	}
	if slices.Contains(refusals, err) {
		return -1, nil
	}
	return -1, err
}

// awaitLink makes Link's streams our own.
func (p *pod) awaitLink() error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: linkSocket})
	if err != nil {
		return err
	}
	defer listener.Close()
	_ = listener.SetDeadline(time.Now().Add(linkTimeout))
	conn, err := listener.AcceptUnix()
	if err != nil {
		return fmt.Errorf("no launcher came: %w", err)
	}
	defer conn.Close()
	pid, rights := make([]byte, 16), make([]byte, unix.CmsgSpace(3*4))
	n, rightsLength, _, _, err := conn.ReadMsgUnix(pid, rights)
	messages, _ := unix.ParseSocketControlMessage(rights[:rightsLength])
	if err != nil || len(messages) != 1 {
		return errors.Join(errors.New("the link brought no streams"), err)
	}
	p.link, _ = strconv.Atoi(string(pid[:n]))
	streams, err := unix.ParseUnixRights(&messages[0])
	for i, fd := range streams {
		err = errors.Join(err, unix.Dup3(fd, i, 0), unix.Close(fd))
	}
	return err
}

// Link gives this process's streams to PID 1. It stays, since a runtime closes them when it ends.
func Link() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	signal.Ignore(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT) // as from a careless pkill
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: linkSocket})
	for began := time.Now(); err != nil && time.Since(began) < time.Second; time.Sleep(5 * time.Millisecond) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: linkSocket})
	}
	if err == nil {
		_, _, err = conn.WriteMsgUnix([]byte(strconv.Itoa(os.Getpid())), unix.UnixRights(0, 1, 2), nil)
	}
	if err != nil {
		return err
	}
	_, _, _, _ = conn.Close(), os.Stdin.Close(), os.Stdout.Close(), os.Stderr.Close()
	for {
		time.Sleep(time.Hour)
	}
}

// killOthers kills every process but the link, if there is one.
func (p *pod) killOthers() {
	if p == nil {
		_ = unix.Kill(-1, unix.SIGKILL)
		return
	}
	_ = unix.Kill(-1, unix.SIGSTOP) // so that none forks meanwhile
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 && pid != p.link {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

// InstallInPod is Install, with a place for wire.LockedFile.
func InstallInPod(dir string) error {
	locked := filepath.Join(dir, wire.LockedFile)
	if err := os.Mkdir(filepath.Dir(locked), 0o700); errors.Is(err, os.ErrExist) {
		return Install(dir) // the node has started the pod again
	}
	return errors.Join(os.WriteFile(locked, nil, 0o600), os.Chmod(filepath.Dir(locked), 0), Install(dir))
}
