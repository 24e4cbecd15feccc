package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Version changes whenever a launcher and an older guest would disagree.
const Version = 5

// Size limits of one message. Start carries the command, the environment and CA certificates.
const (
	MaxStart   = 16 << 20
	MaxEvent   = 1 << 20
	MaxRequest = 4 << 10
)

// GuestFile is the name that the guest installs itself under.
const GuestFile = "mcp-box-guest"

// LockedFile is a path beside the guest in a pod, in a folder that no one may enter.
const LockedFile = "locked/file"

// In a cluster each side sends an empty message every Pulse, and takes a longer Silence for a connection that was cut.
const Pulse, Silence = 5 * time.Second, 25 * time.Second

// The statuses of a guest that has ended its pod: on reaching the cluster's API, and after Silence.
const StatusReached, StatusSilence = 124, 123

// GuestDir is where a sandbox has the guest. The name is random because a link in
// the image at a known path could redirect the mount, and supply its own PID 1.
func GuestDir(sandboxID string) string { return "/.mcp-box-" + sandboxID }

// Hello is the guest's first message: what it sees before any other code has run.
type Hello struct {
	Version      int
	BootID       string // equal to the host's when they share a kernel
	UID, GID     int
	Capabilities uint64 // effective, permitted and bounding, or-ed
	NoNewPrivs   bool
	Seccomp      bool
	Confined     bool // by SELinux
	Mounts       []Mount
	// In a pod: the addresses of the cluster's API that it tried, and one that took a connection, if any did.
	APIs    []string `json:",omitempty"`
	Reached string   `json:",omitempty"`
}

// Mount is one entry of the sandbox's mount table.
type Mount struct {
	Path, Type    string
	ReadOnly      bool
	Whole         bool // the top of a file system, not a bind of a folder in one
	Device, Inode uint64
	Owner         int

	Unreadable    bool `json:",omitempty"` // for the guest's user
	Unwritable    bool `json:",omitempty"`
	ForContainers bool `json:",omitempty"` // by its SELinux label
}

// Start is the launcher's answer to Hello.
type Start struct {
	Look []string `json:",omitempty"` // if it is set: send the Digests of these paths, and wait for another Start

	Command  []string
	Env      []string // added to the image's environment
	CA       []byte   // PEM certificates to trust beside the image's
	Pinned   []string // folders that must be mount points, or the command is not run
	Links    []string // to make, each to the workspace
	Terminal *Size    // run on a terminal of this size
	DNS      bool     // serve DNS, and carry connections to the gate
	Local    []uint16 // ports of localhost that lead to the gate
	TrustGit bool     // whoever seems to own a repository
	Probe    *Probe   // send Findings instead of running a command
}

// Size is a terminal's size.
type Size struct{ Rows, Cols uint16 }

// Order is any later message from the launcher on the control stream.
type Order struct {
	Signal string   `json:",omitempty"` // such as "SIGTERM": numbers differ between systems
	Resize *Size    `json:",omitempty"`
	Local  []uint16 `json:",omitempty"` // as in Start, once more are granted
}

// Limit names a resource that the sandbox ran out of.
type Limit string

// The limits that the guest watches.
const (
	LimitMemory Limit = "memory"
	LimitPids   Limit = "pids"
	LimitTmp    Limit = "tmp"
)

// Event is any later message from the guest on the control stream.
type Event struct {
	Limit    Limit     `json:",omitempty"`
	Digests  []string  `json:",omitempty"`
	Findings *Findings `json:",omitempty"`
	Exit     *Exit     `json:",omitempty"`
}

// Exit says how the command ended.
type Exit struct {
	Status  int    // as a shell reports it
	Error   string // why it could not be started
	Stopped bool   // the guest was signalled through the engine
}

// Probe asks the guest to test the sandbox.
type Probe struct {
	Paths []string
	Hosts []string // to look up
	// Sought are the values to look for, in the environment that a command would get and in every file.
	Sought []Fingerprint
}

// Findings are the results of a Probe.
type Findings struct {
	RootWrite    string          // the errno name from creating a file in /; empty if that worked
	TmpExec      string          // likewise, from running a program in /tmp
	Writable     map[string]bool // for each of Probe.Paths
	Readable     map[string]bool // likewise
	Unpinned     []string        // those of Start.Pinned that can be renamed
	Resolved     []string        // those of Probe.Hosts that have an address
	Search       Search
	Interfaces   []string // those that are up
	MachineCPUs  int
	Memory, Swap int64 // limits in bytes; -1 for none
	Pids         int64
	CPUs         float64
}

// Search is the result of looking for Probe.Sought.
type Search struct {
	Found     map[string]string // the first place of each, by its name
	Variables int
	Files     int
	Unread    []string // some of the files that a server could read, and that were not searched
}

// Op is what a Request asks of the gate.
type Op string

// The gate's operations.
const (
	Lookup  Op = "lookup"  // which ports of Host are granted?
	Connect Op = "connect" // carry this stream to Host:Port
	Explain Op = "explain" // why did Host:Port fail?
)

// Request opens a stream to the gate.
type Request struct {
	Op   Op
	Host string
	Port uint16
}

// Reply answers a Request. After a Connect with OK, both sides call Splice.
type Reply struct {
	OK     bool
	Ports  []uint16 `json:",omitempty"`
	Reason string   `json:",omitempty"`
}

// Send writes one message, in one write: its length, then JSON.
func Send(w io.Writer, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Receive reads one message of at most limit bytes, and nothing beyond it.
func Receive(r io.Reader, limit uint32, message any) error {
	var size [4]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return err
	}
	n := binary.BigEndian.Uint32(size[:])
	if n > limit {
		return fmt.Errorf("%w: a message of %d bytes", ErrProtocol, n)
	}
	body := make([]byte, n)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, message); err != nil {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return nil
}
