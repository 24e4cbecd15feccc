// Package nix_test tests the flake, the image builder and the modules by running Nix.
package nix_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// skip is a failure under `make test`, which provides what is missing.
func skip(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("MCP_BOX_TEST_STRICT") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func needNix(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("nix"); err != nil {
		skip(t, "Nix is not installed")
	}
}

// needFlake returns the flake that `make up` chose.
func needFlake(t *testing.T) string {
	t.Helper()
	needNix(t)
	flake := os.Getenv("MCP_BOX_FLAKE")
	if flake == "" {
		skip(t, "MCP_BOX_FLAKE is not set; run make up and source .dev/env")
	}
	return flake
}

// run returns a program's stdout. Its stderr is in the error.
func run(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, &stderr)
	}
	return string(out), nil
}

func must(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := run(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func nix(args ...string) *exec.Cmd {
	return exec.Command("nix", append([]string{"--extra-experimental-features", "nix-command flakes"}, args...)...)
}

// onFlake runs a Nix command on a flake output, with the package set that `make up` chose.
func onFlake(args ...string) *exec.Cmd {
	if nixpkgs := os.Getenv("MCP_BOX_NIXPKGS"); nixpkgs != "" {
		args = append(args, "--override-input", "nixpkgs", nixpkgs, "--no-write-lock-file")
	}
	return nix(args...)
}

// onExpr runs a Nix command on an expression, in which `root` is the checkout
// and `pkgs` is the package set that `make up` chose.
func onExpr(expr string, args ...string) *exec.Cmd {
	const prelude = `let
	  root = /. + builtins.getEnv "CHECKOUT";
	  override = builtins.getEnv "MCP_BOX_NIXPKGS";
	  nixpkgs = if override != "" then builtins.getFlake override
	    else (builtins.getFlake (builtins.getEnv "MCP_BOX_FLAKE")).inputs.nixpkgs;
	  pkgs = nixpkgs.legacyPackages.${builtins.currentSystem};
	in `
	root, _ := filepath.Abs("../..")
	cmd := nix(append(args, "--impure", "--expr", prelude+expr)...)
	cmd.Env = append(os.Environ(), "CHECKOUT="+root)
	return cmd
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.200q", err, text)
	}
	return value
}

type built struct {
	DrvPath string
	Outputs struct{ Out string }
}

// build runs a `nix build --json` command.
func build(t *testing.T, cmd *exec.Cmd) built {
	t.Helper()
	return decode[[]built](t, must(t, cmd))[0]
}

// wantFailure looks only at the error itself, not at the source that Nix quotes above it.
func wantFailure(t *testing.T, cmd *exec.Cmd, want string) {
	t.Helper()
	out, err := run(cmd)
	if err == nil {
		t.Fatalf("succeeded with %s; want an error with %q", out, want)
	}
	message := err.Error()
	if !strings.Contains(message[max(0, strings.LastIndex(message, "error:")):], want) {
		t.Fatalf("want an error with %q, got %v", want, err)
	}
}
