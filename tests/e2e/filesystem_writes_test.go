package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTwoFilesystemSandboxesLoseNoEdit(t *testing.T) {
	const lines = 200
	b := newBox(t)
	var before, after string
	for i := range lines {
		before, after = before+fmt.Sprintf("<%d>\n", i), after+fmt.Sprintf("done %d\n", i)
	}
	b.write("w/a.txt", before)
	peers := []*peer{b.connect("run", "filesystem", "-w", "w"), b.connect("run", "filesystem", "-w", "w")}
	together(len(peers), func(first int) {
		for i := first; i < lines; i += len(peers) {
			edit := object{"oldText": fmt.Sprintf("<%d>", i), "newText": fmt.Sprintf("done %d", i)}
			reply := peers[first].call("edit_file", object{"path": "a.txt", "edits": []object{edit}})
			contains(t, reply.Raw, "+done")
		}
	})
	equal(t, "the file", b.read("w/a.txt"), after)
	equal(t, "the folder", b.names("w"), "a.txt")
}

func (b *box) names(dir string) string {
	entries, err := os.ReadDir(b.path(dir))
	must(b.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// writerIn returns the process that has a file in the sandbox's folder dir open and that was started with the
// argument marker, or 0.
func writerIn(dir, marker string) (pid int) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline") // the pattern is well formed
	for _, command := range commands {
		if words, err := os.ReadFile(command); err != nil || !strings.Contains(string(words), marker) {
			continue
		}
		descriptors, _ := filepath.Glob(filepath.Dir(command) + "/fd/*")
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(descriptor); err == nil && strings.HasPrefix(target, dir+"/") {
				_, _ = fmt.Sscanf(command, "/proc/%d/", &pid)
				return pid
			}
		}
	}
	return 0
}

func TestAKilledFilesystemServerLeavesNoHalfFile(t *testing.T) {
	for _, source := range []string{"tree/big", "tree"} {
		t.Run(source, func(t *testing.T) {
			b := newBox(t)
			const size = 4 << 30 // sparse, and killed long before it is copied
			must(t, os.Truncate(b.write("w/tree/big", ""), size))
			// The mount's name tells this test's server from every other process.
			other := fmt.Sprintf("/other-%d-%d", os.Getpid(), len(source))
			run := []string{"run", "filesystem", "-w", "w", "--mount", b.mkdir("o") + ":" + other + ":rw",
				"--", "/workspace", other}
			p := b.connect(run...)
			p.post("tools/call", callParams("move_file", object{"source": source, "destination": other + "/moved"})...)
			var pid int
			eventually(t, 30*time.Second, "the copy is under way", func() bool {
				pid = writerIn(other, other)
				return pid != 0
			})
			server, err := os.FindProcess(pid)
			must(t, err)
			must(t, server.Kill())
			p.close()

			// A file has no name until it is whole. A directory must have one, until the next server finds it.
			if source == "tree" {
				contains(t, b.names("o"), ".mcp-box-")
				b.connect(run...)
			}
			eventually(t, 10*time.Second, "the destination is empty", func() bool { return b.names("o") == "" })
			info, err := os.Stat(b.path("w/tree/big"))
			must(t, err)
			equal(t, "the source's size", info.Size(), size)
		})
	}
}

func TestFilesystemSaysWhatEndsWithTheSandbox(t *testing.T) {
	b := newBox(t)
	write := object{"path": "a.txt", "content": "text"}
	contains(t, b.connect("run", "filesystem").text("write_file", write), "lost when the server stops", "--workspace")

	p := b.connect("run", "filesystem", "-w", b.mkdir("w"), "--", "/workspace", "/tmp")
	equal(t, "a write that lasts", p.text("write_file", write), "Successfully wrote to a.txt")
	contains(t, p.call("move_file", object{"source": "a.txt", "destination": "/tmp/a.txt"}).Raw, "nothing was moved")
	equal(t, "the file", b.read("w/a.txt"), "text")
}
