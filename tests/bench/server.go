//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serve is the least that a server on the official SDK can do, so that the
// figures show the cost of the path to it. The bundled ones cap their results.
func serve() {
	type arguments struct {
		Bytes int `json:"bytes"`
	}
	line := strings.Repeat("x", 79) + "\n"
	server := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "text"}, func(_ context.Context, _ *mcp.CallToolRequest, a arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat(line, a.Bytes/len(line)) + "end"}}}, nil, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

// serverImage makes an image of this program, and returns its SERVER word.
func serverImage() (server string, remove func()) {
	self := must(os.ReadFile("/proc/self/exe"))
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	check(w.WriteHeader(&tar.Header{Name: "server", Mode: 0o755, Size: int64(len(self))}))
	must(w.Write(self))
	check(w.Close())
	cmd := exec.Command("docker", "import", "-c", `ENTRYPOINT ["/server"]`, "-")
	cmd.Stdin = &layer
	id := strings.TrimSpace(string(must(cmd.Output())))
	return "image:" + id, func() { _ = exec.Command("docker", "rmi", id).Run() }
}
