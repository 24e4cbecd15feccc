//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"

	"github.com/lowcache/mcp-box/tests/pypi"
)

// pythonStart compares warm starts of the real mcp-server-fetch. uvx runs on this machine, with the image's version of Python.
func pythonStart() {
	uvx, err := exec.LookPath(".dev/tools/uv/bin/uvx")
	if err != nil {
		uvx = must(exec.LookPath("uvx"))
	}
	python := output(boxed("shell", "--base", "python", "--", "python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2])")...)
	index := httptest.NewServer(must(pypi.RealFetch(python)))
	defer index.Close()
	for name, value := range map[string]string{
		"UV_DEFAULT_INDEX": index.URL + "/simple", "UV_CACHE_DIR": scratch + "/uv", "UV_PYTHON_DOWNLOADS": "never",
		"UV_COMPILE_BYTECODE": "1", // as ours is, whatever this machine's settings
	} {
		check(os.Setenv(name, value))
	}
	toToolList := func(command ...string) func() float64 {
		return func() float64 {
			var p *peer
			ms := millis(func() {
				p = connect(command)
				if reply := p.request("tools/list", "{}"); !bytes.Contains(reply, []byte(`"fetch"`)) {
					panic(string(reply))
				}
			})
			p.close()
			return ms
		}
	}
	ours := toToolList(boxed("pypi:mcp-server-fetch")...)
	interpreter := "/usr/bin/python" + python // not a version manager's, whose start-up would count against uvx
	if _, err := os.Stat(interpreter); err != nil {
		interpreter = python
	}
	ours()
	toToolList(uvx, "--python", interpreter, "mcp-server-fetch")()
	// --offline, since this index does not let uv cache its pages, as a real one does.
	s := interleave(21, ours, toToolList(uvx, "--offline", "--python", interpreter, "mcp-server-fetch"))
	more := s[0].quantile(0.5) - s[1].quantile(0.5)
	fmt.Printf("| a warm `pypi:` start to the tool list, against `uvx` | %s | %s | %+.0f ms | +150 ms, %s |\n",
		s[0].format("ms"), s[1].format("ms"), more, verdict(more <= 150))
}
