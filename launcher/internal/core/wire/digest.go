package wire

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

// Unreachable stands for the digest of a path that leads through a closed folder.
const Unreachable = "unreachable"

// Digest sums up a file or folder in a way that two kernels agree on, if it is shared between them.
// It is empty, and matches nothing, for anything else.
func Digest(file *os.File) string {
	const mostBytes, mostNames = 64 << 10, 100_000
	sum := sha256.New()
	switch info, err := file.Stat(); {
	case err == nil && info.IsDir():
		names, _ := file.Readdirnames(mostNames)
		slices.Sort(names)
		fmt.Fprintf(sum, "folder %d %q", info.ModTime().Unix(), names)
	case err == nil && info.Mode().IsRegular():
		fmt.Fprint(sum, "file ")
		_, _ = io.Copy(sum, io.LimitReader(file, mostBytes))
	default:
		return ""
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Outline stands for the digest of a file that the guest may not read.
func Outline(info fs.FileInfo) string {
	if !info.Mode().IsRegular() {
		return ""
	}
	return fmt.Sprint("file ", info.Size(), info.ModTime().Unix())
}
