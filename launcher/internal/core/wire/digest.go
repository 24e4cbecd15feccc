package wire

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
)

// Digest sums up a file or folder in a way that two kernels agree on, if it is shared between them.
// It is empty if the file cannot be read.
func Digest(file *os.File) string {
	const mostBytes, mostNames = 1 << 20, 100_000
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	sum := sha256.New()
	fmt.Fprintln(sum, info.Mode().Type())
	if info.IsDir() {
		names, _ := file.Readdirnames(mostNames)
		slices.Sort(names)
		fmt.Fprintf(sum, "%d %q", info.ModTime().Unix(), names)
	} else if info.Mode().IsRegular() {
		_, _ = io.Copy(sum, io.LimitReader(file, mostBytes))
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
