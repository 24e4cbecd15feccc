//go:build !linux

package admit

import "errors"

// BootID is empty here: containers run on another kernel, in a virtual machine.
func BootID() string { return "" }

// Identify is of use only on the kernel that runs the containers.
func Identify(string) (Identity, error) { return Identity{}, errors.ErrUnsupported }
