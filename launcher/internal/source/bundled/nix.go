package bundled

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/tidwall/gjson"

	mcpbox "github.com/lowcache/mcp-box"
	"github.com/lowcache/mcp-box/launcher/internal/source"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

var errNoNix = errors.New("images are built only on Linux with Nix")

// Flake is where bundled images are built from.
func Flake() string {
	return cmp.Or(os.Getenv("MCP_BOX_FLAKE"), mcpbox.Flake, "github:lowcache/mcp-box/v"+mcpbox.Version())
}

// Nix returns the path of nix, if images can be built here. On macOS Nix would
// put Mac programs into a Linux image.
func Nix() (string, bool) {
	path, err := exec.LookPath("nix")
	return path, err == nil && runtime.GOOS == "linux"
}

func build(ctx context.Context, e source.Engine, name string) error {
	nix, usable := Nix()
	if !usable {
		return errNoNix
	}
	ui.Infof("building the %s image with Nix", name)
	script, err := nixBuild(ctx, nix, Flake()+"#"+name+"-image")
	if err != nil {
		return err
	}

	// The result is a program that writes the image to its standard output.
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
	loaded, err := e.Load(ctx, archive)
	_ = archive.Close()
	if waitErr := stream.Wait(); err != nil && waitErr != nil {
		return fmt.Errorf("loading the image: %w\n%s", err, lastLines(complaints.String()))
	} else if err != nil {
		return fmt.Errorf("loading the image: %w", err)
	}
	return e.Tag(ctx, loaded, localName(name))
}

func nixBuild(ctx context.Context, nix, installable string) (string, error) {
	args := []string{"--extra-experimental-features", "nix-command flakes", "build", "--no-link", "--json",
		"--no-write-lock-file"}
	if nixpkgs := os.Getenv("MCP_BOX_NIXPKGS"); nixpkgs != "" {
		args = append(args, "--override-input", "nixpkgs", nixpkgs)
	}
	var result bytes.Buffer
	cmd := exec.CommandContext(ctx, nix, append(args, "--", installable)...)
	cmd.Stdout = &result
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
		} else if verb == "error:" || rest.Len() > 0 {
			rest.WriteString(line)
		}
	}
	if err := cmd.Wait(); err != nil {
		return "", fmt.Errorf("nix build %s: %w\n%s", installable, err, lastLines(rest.String()))
	}
	return gjson.Get(result.String(), "0.outputs.out").Str, nil
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
