package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The smallest limits that leave the guest room to run.
const (
	minMemory = 16 * MiB
	minPids   = 16
)

func parseMemory(s string) (int64, error)  { return ParseSize(s, minMemory) }
func parseTmpSize(s string) (int64, error) { return ParseSize(s, MiB) }

func parseCPUs(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	inRange := n >= 0.01 && n <= 4096 // false for NaN
	if err != nil || !inRange {
		return 0, fmt.Errorf("%q is not a number from 0.01 to 4096; write one such as 0.5 or 2", s)
	}
	return n, nil
}

func parsePids(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < minPids || n > 1<<22 {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d; write one such as 256", s, minPids, 1<<22)
	}
	return n, nil
}

func parseIdle(s string) (seconds float64, err error) {
	d, err := time.ParseDuration(s)
	if err != nil || d < 100*time.Millisecond || d > 1000*time.Hour {
		return 0, fmt.Errorf("%q is not a time from 100ms to 1000h; write one such as 90s or 10m", s)
	}
	return d.Seconds(), nil
}

func parseNetwork(s string) (Network, error) {
	switch mode := Network(s); mode {
	case None, Public, Bridge:
		return mode, nil
	case "host":
		return "", errors.New("the host's network is never shared; " +
			"reach one of its ports with --allow-host localhost:PORT")
	}
	return "", fmt.Errorf("%q is not a network; use none, public or bridge", s)
}

func parseRuntime(s string) (string, error) {
	if !MadeOf(s, "._-") {
		return "", fmt.Errorf("%q is not a runtime's name; use one that the engine has, such as runsc", s)
	}
	return s, nil
}

// MadeOf reports whether s is not empty and has only ASCII letters, digits and extra.
func MadeOf(s, extra string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune(extra, r)
	})
}

// Kind says where a variable's value is found.
type Kind string

// The kinds of variable.
const (
	Literal     Kind = "value"
	FromEnv     Kind = "env"
	FromFile    Kind = "file"
	FromCommand Kind = "cmd"
)

// Variable is one name in the server's environment.
type Variable struct {
	Name   string `json:"name"`
	Secret bool   `json:"secret"`
	Kind   Kind   `json:"kind"`
	Ref    string `json:"-"` // the value, name, path or command; any of them may give a secret away
	From   Source `json:"from"`
}

// CheckName reports whether a user may set this variable.
func CheckName(name string) error {
	if !MadeOf(name, "_.-") {
		// The name is not shown: a mistyped grant may have a secret in its place.
		return errors.New("a variable's name has only letters, digits, _, . and -; write KEY=VALUE")
	}
	if strings.HasPrefix(name, "MCP_BOX_") {
		return fmt.Errorf("%s is set by mcp-box; choose a name that does not start with MCP_BOX_", name)
	}
	return nil
}

func parseEnv(s string) (Variable, error) {
	name, value, found := strings.Cut(s, "=")
	if err := CheckName(name); err != nil {
		return Variable{}, err
	}
	if !found {
		return Variable{Name: name, Kind: FromEnv, Ref: name}, nil
	}
	return Variable{Name: name, Kind: Literal, Ref: value}, nil
}

func parseSecret(s string) (Variable, error) {
	name, source, found := strings.Cut(s, "=")
	if err := CheckName(name); err != nil {
		return Variable{}, err
	}
	kind, ref, _ := strings.Cut(source, ":")
	if k := Kind(kind); ref != "" && (k == FromEnv || k == FromFile || k == FromCommand) {
		return Variable{Name: name, Secret: true, Kind: k, Ref: ref}, nil
	}
	if !found {
		name = "KEY"
	}
	return Variable{}, fmt.Errorf("a secret needs a source, never its value; "+
		"write %[1]s=env:VAR, %[1]s=file:PATH or %[1]s=cmd:COMMAND", name)
}

func parseProgram(name string) (string, error) {
	if !MadeOf(name, "_.+-") || name[0] == '.' || name[0] == '-' {
		return "", fmt.Errorf("%q is not a program's name; write only the name, and put its arguments after --", name)
	}
	return name, nil
}
