//go:build linux

package guest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// whyNotFound explains an ENOENT, which the kernel also gives for a program whose loader or interpreter is missing.
func whyNotFound(command string) string {
	path, _ := exec.LookPath(command)
	file, err := os.Open(path)
	if err != nil {
		return command + ": command not found"
	}
	defer file.Close()
	return fmt.Sprintf("%s is started by %q, which the image lacks; choose one that has it with --base",
		command, interpreter(file))
}

// interpreter returns what a script's first line, or a 64-bit little-endian ELF program's header, names.
// debug/elf would double the size of the guest, which every sandbox holds in memory.
func interpreter(file io.ReaderAt) string {
	at := func(offset uint64) []byte {
		data := make([]byte, 256)
		_, _ = file.ReadAt(data, int64(offset))
		return data
	}
	before := func(data []byte, ends string) string {
		return string(data[:bytes.IndexAny(append(data, 0), ends+"\x00")])
	}
	header, le := at(0), binary.LittleEndian
	if line, isScript := bytes.CutPrefix(header, []byte("#!")); isScript {
		return before(bytes.TrimLeft(line, " \t"), " \t\n")
	}
	const interpreterSegment = 3
	table, size, count := le.Uint64(header[32:]), le.Uint16(header[54:]), le.Uint16(header[56:])
	for i := range min(count, 64) {
		if entry := at(table + uint64(i)*uint64(size)); le.Uint32(entry) == interpreterSegment {
			return before(at(le.Uint64(entry[8:])), "")
		}
	}
	return "a loader"
}
