package nix

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// ErrMissing means that no image can be built on this machine.
var ErrMissing = errors.New("images are built only on Linux with Nix")

// Flake is where images are built from.
func Flake() string {
	return cmp.Or(os.Getenv("MCP_BOX_FLAKE"), mcpbox.Flake, "github:lowcache/mcp-box/v"+mcpbox.Version())
}

// Path returns the path of nix, if images can be built here. On macOS Nix would
// put Mac programs into a Linux image.
func Path() (string, bool) {
	path, err := exec.LookPath("nix")
	return path, err == nil && runtime.GOOS == "linux"
}

// LoadBundled builds one of the flake's images, and gives it a name in the engine.
func LoadBundled(ctx context.Context, e source.Engine, image, name string) error {
	if _, usable := Path(); !usable {
		return ErrMissing
	}
	ui.Infof("building the %s image with Nix", image)
	defer ui.Progress("building the "+image+" image", nil)()
	args := slices.Concat(overriding("--override-input"), []string{"--", Flake() + "#" + image + "-image"})
	script, err := build(ctx, nil, args...)
	if err != nil {
		return err
	}
	return load(ctx, e, script, name, e.Load)
}

// overriding returns the words that put another package set in nixpkgs' place, if the user names one.
func overriding(flag string) []string {
	if nixpkgs := os.Getenv("MCP_BOX_NIXPKGS"); nixpkgs != "" {
		return []string{flag, "nixpkgs", nixpkgs}
	}
	return nil
}

// load runs a script that writes an image to its standard output.
func load(ctx context.Context, e source.Engine, script, name string,
	into func(context.Context, io.Reader) (string, error),
) error {
	var complaints bytes.Buffer
	stream := exec.CommandContext(ctx, script)
	stream.Stderr = &complaints
	archive, err := stream.StdoutPipe()
	if err == nil {
		err = stream.Start()
	}
	if err != nil {
		return err
	}
	loaded, err := into(ctx, archive)
	_ = archive.Close()
	if waitErr := stream.Wait(); err != nil && waitErr != nil {
		return fmt.Errorf("loading the image: %w\n%s", err, lastLines(complaints.String()))
	} else if err != nil {
		return fmt.Errorf("loading the image: %w", err)
	}
	return e.Tag(ctx, loaded, name)
}

func build(ctx context.Context, env []string, args ...string) (output string, err error) {
	result, err := run(ctx, env, "build", append([]string{"--no-link"}, args...)...)
	return gjson.Get(result, "0.outputs.out").Str, err
}

// run returns a Nix command's JSON, and shows its progress. A flake's own settings
// are never accepted, since they can turn off Nix's sandbox or load a plug-in.
func run(ctx context.Context, env []string, command string, args ...string) (string, error) {
	nix, _ := Path()
	cmd := exec.CommandContext(ctx, nix, append([]string{
		"--extra-experimental-features", "nix-command flakes", "--option", "accept-flake-config", "false",
		command, "--json", "--no-write-lock-file",
	}, args...)...)
	var result bytes.Buffer
	cmd.Stdout, cmd.Env = &result, append(os.Environ(), env...)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	var rest strings.Builder
	for reader := bufio.NewReader(log); err == nil; {
		var line string
		line, err = reader.ReadString('\n')
		if verb, _, _ := strings.Cut(line, " "); verb == "building" || verb == "copying" || verb == "downloading" {
			ui.Infof("nix: %s", strings.TrimSpace(line))
		} else if strings.TrimSpace(verb) == "error:" || rest.Len() > 0 {
			rest.WriteString(line)
		}
	}
	if err := cmd.Wait(); err != nil {
		return "", fmt.Errorf("nix %s: %w\n%s", command, err, lastLines(rest.String()))
	}
	return result.String(), nil
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
