package admit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// An InputKind says why the host reads a file.
type InputKind string

// The kinds of input.
const (
	SecretFile  InputKind = "secret's file"
	EnvFile     InputKind = "env file"
	Script      InputKind = "secret's script"
	CAFile      InputKind = "CA file"
	Archive     InputKind = "archive"
	Settings    InputKind = "settings" // that need no approval, such as the default spec
	ProjectSpec InputKind = "spec"     // or its lock
	// ServerFile is a local server's code. Only its sandbox runs it, so only the way to it is checked.
	ServerFile InputKind = "script"

	// A secret's command may also name these, which cannot be covered.
	namedFolder  InputKind = "folder"          // only the way to it is checked
	scriptFolder InputKind = "script's folder" // an interpreter runs what is in it
	absentPath   InputKind = "path"
)

// An Input is a file that the host reads or runs for a grant, so no sandbox may decide what is in it.
type Input struct {
	Kind InputKind
	Path string
}

func (in Input) holdsSecrets() bool { return in.Kind == SecretFile || in.Kind == EnvFile }

func (in Input) isFile() bool {
	return in.Kind != namedFolder && in.Kind != scriptFolder && in.Kind != absentPath
}

// A refusal is an error about an input that is there, and is not trusted.
type refusal struct{ error }

// Inputs lists the files behind a policy's variables and certificates.
func (h *Host) Inputs(p policy.Policy) (inputs []Input) {
	if p.CAFile.Value != "" {
		inputs = append(inputs, Input{CAFile, p.CAFile.Value})
	}
	for _, file := range p.EnvFiles {
		inputs = append(inputs, Input{EnvFile, file.Value})
	}
	for _, v := range p.Variables {
		switch v.Kind {
		case policy.FromFile:
			inputs = append(inputs, Input{SecretFile, v.Ref})
		case policy.FromCommand:
			inputs = append(inputs, h.namedBy(v.Ref)...)
		}
	}
	return inputs
}

// Opened is an input that no sandbox has steered.
type Opened struct {
	*os.File
	// Folder is the real folder in which the given path's last name was found.
	Folder string
	// Exposed means that it lies where some sandbox can write, or could.
	Exposed bool
	// Recheck says whether it is still unchanged. Call it after reading, since another sandbox may be running.
	Recheck func() error

	trail trail
}

// Open opens an input, unless a sandbox may have decided what is in it.
func (h *Host) Open(in Input) (Opened, error) { return (&Draft{host: h}).open(in, os.O_RDONLY) }

// isDescriptor reports whether path is one that a shell gives for <(COMMAND).
func isDescriptor(path string) bool {
	folder, _ := filepath.Split(path)
	return path == "/dev/stdin" || folder == "/dev/fd/" || folder == "/proc/self/fd/"
}

func (d *Draft) open(in Input, flag int) (Opened, error) {
	if isDescriptor(in.Path) {
		file, err := os.OpenFile(in.Path, flag, 0)
		return Opened{File: file, Recheck: func() error { return nil }, trail: trail{given: in.Path}}, err
	}
	t, err := follow(in.Path)
	if err != nil {
		return Opened{}, err
	}
	exposed, err := d.checkInput(in, t, func(s *unix.Stat_t) error { return unix.Lstat(t.real, s) })
	if err != nil {
		return Opened{}, err
	}
	file, err := openExactly(t.real, flag)
	if err != nil {
		return Opened{}, err
	}
	recheck := func() error {
		_, err := d.checkInput(in, t, func(s *unix.Stat_t) error { return unix.Fstat(int(file.Fd()), s) })
		return err
	}
	return Opened{file, t.parent, exposed, recheck, t}, nil
}

func (d *Draft) checkInput(in Input, t trail, stat func(*unix.Stat_t) error) (exposed bool, err error) {
	if err := d.host.checkLinks(t, d.planned, false); err != nil {
		return false, refusal{err}
	}
	var s unix.Stat_t
	if err := stat(&s); err != nil {
		return false, &fs.PathError{Op: "open", Path: in.Path, Err: err}
	}
	exposures, err := d.host.exposuresAbove(t.real, d.planned)
	exposed, plain := len(exposures) > 0, s.Mode&unix.S_IFMT == unix.S_IFREG
	changed := time.Unix(s.Ctim.Unix())
	switch {
	case err != nil || !exposed && len(t.links) == 0 || in.Kind == namedFolder:
	case exposed && in.Kind == scriptFolder:
		err = fmt.Errorf("its command runs what is in the folder %s, where a sandbox can write; "+
			"name one script, or move the folder", t.real)
	case exposed && !plain && !in.holdsSecrets(): // a password manager may give secrets through a pipe
		err = fmt.Errorf("%s is not a plain file, and a sandbox may have put it there; replace it with one", t.real)
	case in.Kind == ProjectSpec, in.Kind == ServerFile: // whose contents the user approves, or only a sandbox runs
	case exposed && plain && s.Nlink > 1:
		err = fmt.Errorf("%s has another name, by which a sandbox may change it; replace it with a copy", t.real)
	case exposed && in.Kind == Script && isRounded(changed):
		err = fmt.Errorf("%s is where a sandbox can write, on a file system that keeps no true time of change; "+
			"move it elsewhere", t.real)
	case in.holdsSecrets():
		err = d.host.checkUnchanged(t, changed, d.request.Server)
	default:
		err = d.host.checkUnchanged(t, changed, "")
	}
	if err != nil {
		return exposed, refusal{err}
	}
	return exposed, nil
}

// RealPath is where the file is, with no link on the way.
func (o Opened) RealPath() string { return o.trail.real }

// ReadAll returns a file of at most limit bytes, and closes it.
func (o Opened) ReadAll(limit int64) ([]byte, error) {
	defer o.Close()
	data, err := io.ReadAll(io.LimitReader(o, limit+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", o.trail.given, errors.Unwrap(err))
	case int64(len(data)) > limit:
		return nil, fmt.Errorf("%s is over the limit of %d KiB", o.trail.given, limit>>10)
	}
	return data, o.Recheck()
}

// ReadText is ReadAll for text as any editor saves it.
func (o Opened) ReadText(limit int64) (string, error) {
	data, err := o.ReadAll(limit)
	if err != nil {
		return "", err
	}
	if data, err = safetext.Decode(data); err != nil {
		return "", fmt.Errorf("%s: %w", o.trail.given, err)
	}
	return string(data), nil
}
