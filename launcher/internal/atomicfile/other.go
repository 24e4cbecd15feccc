//go:build !unix

package atomicfile

import (
	"io/fs"
	"os"
)

func copyOwner(*os.File, fs.FileInfo) {}

// Lock does nothing on this system.
func Lock(string) (unlock func()) { return func() {} }
