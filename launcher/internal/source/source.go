// Package source says what a kind of server must provide. Each kind is a package
// below this one, and no other package branches on the kind.
package source

import (
	"context"
	"errors"
	"io"

	"github.com/lowcache/mcp-box/launcher/internal/config/lock"
	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// A Source is where a server comes from. Two sources of the same server are equal.
type Source interface {
	// String is the SERVER word.
	String() string
	// Describe needs no engine, and never decides a policy.
	Describe() Description
	// MapPaths returns the source with each host path replaced by what change makes of it.
	MapPaths(change func(path string) string) Source
	// Find returns what is at hand of the server, or ErrNoImage. It fetches nothing.
	Find(ctx context.Context, env Env, r Request) (Found, error)
	// Resolve fetches what is missing.
	Resolve(ctx context.Context, env Env, r Request) (*Resolved, error)
}

// Description is what can be said of a server before it is fetched.
type Description struct {
	Kind      string // the prefix of its SERVER word; empty for a bundled server
	Name      string // the same in every version
	ShortName string
	Purpose   string
	Utilities []string
	Network   policy.Network // as its labels will have it
	// ConfigArgs are the arguments of a client's entry that gives none.
	ConfigArgs []string
	// WorksOnFiles means that it is of little use without a folder.
	WorksOnFiles bool
	// Inputs are the files that the host reads for it.
	Inputs []admit.Input
	// Builtin means that its name is ours, and that words after -- may be a command.
	Builtin bool
	// URL is set if the server itself runs there.
	URL string
	// Installed means that it is a tree of packages.
	Installed bool
	// Takes lists the flags among base, with, program and install-scripts that apply to it.
	Takes []string
	// Project, if it is set, finds the real folder or file of the user's that the server runs from.
	Project func(h *admit.Host) (string, error)
	// Remember notes that the user has seen that folder, so that no sandbox can swap it for another.
	Remember func(project string) error
}

// Request says which form of a server is wanted.
type Request struct {
	Pin lock.Pin // each part that is set must be met exactly
	// Relocking means that Pin is an earlier lock's, and each part is kept only while it is what the server asks for.
	Relocking bool
	Fetching  bool   // the user asked for a fetch, and not only for a start
	Base      Source // nil unless the user chose one
	Project   string // as the description found it
	// Hidden returns the real paths that are kept from the server, and so from whatever reads its project for it.
	Hidden func() ([]string, error)
	Args   []string
	Policy policy.Policy // the server's, without labels
	// LoginCommand is the line that logs the user in to the server.
	LoginCommand string
	Afresh       bool // look tags and version ranges up again
	DryRun       bool // install nothing
}

// ForImage returns the request for one of the server's images.
func (r Request) ForImage(pin lock.Image) Request {
	return Request{Pin: lock.Pin{Image: pin}, Relocking: r.Relocking, Fetching: r.Fetching, Afresh: r.Afresh}
}

// Found is what a server has in the engine and in the state folder.
type Found struct {
	Image       admit.Image
	ServerImage string // the ID of a second image that it needs, if any
	Tree        string // a folder's name, if the server has one
	Version     string // of its package, if that is known
}

// Resolved is a server that is ready to run.
type Resolved struct {
	admit.Program
	Version string // of its package, if that is known
	// NoCommand says why Command is empty. It matters only if the server's own command is wanted.
	NoCommand error
	// Pin returns what would resolve to exactly this again.
	Pin func() (lock.Pin, error)
	// Release lets the trees be pruned.
	Release func()
}

// Env is what a source may use.
type Env struct {
	Engine Engine
	// InRegistries means that the engine has no images of its own, and runs any that a registry has.
	InRegistries bool
	Host         *admit.Host
	// Run runs a program in a sandbox of its own, and returns the start of its output.
	Run func(ctx context.Context, r admit.Request, program admit.Program) (string, error)
}

// ErrNoImage means that the engine does not have an image.
var ErrNoImage = errors.New("no such image")

// Engine is a store of images.
type Engine interface {
	// Address tells this engine from others.
	Address() string
	// Image looks up a name or an ID, or returns ErrNoImage. It never pulls.
	Image(ctx context.Context, ref string) (admit.Image, error)
	// Images lists the ID, tags, digests and labels of every image.
	Images(ctx context.Context) ([]admit.Image, error)
	Pull(ctx context.Context, ref string, report func(layer string)) error
	// Load reads an image archive, and returns the name or ID that the engine gave it.
	Load(ctx context.Context, archive io.Reader) (ref string, err error)
	Tag(ctx context.Context, ref, name string) error
}
