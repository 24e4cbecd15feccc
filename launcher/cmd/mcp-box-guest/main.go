//go:build linux

// Command mcp-box-guest is PID 1 of every sandbox. The launcher runs it; people do not.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/lowcache/mcp-box/launcher/internal/guest"
)

func main() {
	status, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "mcp-box-guest:", err)
		status = 125
	}
	os.Exit(status)
}

func run(args []string) (int, error) {
	switch {
	case len(args) == 1 && args[0] == "serve":
		return guest.Serve()
	case len(args) > 0 && args[0] == "pod":
		return guest.ServeInPod(args[1:])
	case len(args) == 1 && args[0] == "link":
		return 0, guest.Link()
	case len(args) == 2 && args[0] == "install-in-pod":
		return 0, guest.InstallInPod(args[1])
	case len(args) == 2 && args[0] == "install":
		return 0, guest.Install(args[1])
	case len(args) > 0 && args[0] == "true": // for the probe that runs a script
		return 0, nil
	}
	return 0, errors.New("usage: mcp-box-guest serve | install DIR | pod [ADDRESS]... | link | install-in-pod DIR")
}
