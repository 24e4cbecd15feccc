package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var nextPart = regexp.MustCompile(`\n\n<error>Content truncated\..* start_index of (\d+) .*$`)

// A server is a running fetch program.
type server struct{ *mcp.ClientSession }

func start(program string) (server, error) {
	cmd := exec.Command(program, "--allow-private", "--ignore-robots-txt")
	client := mcp.NewClient(&mcp.Implementation{Name: "pages"}, nil)
	session, err := client.Connect(context.Background(), &mcp.CommandTransport{Command: cmd}, nil)
	return server{session}, err
}

// read returns the notes on a page, and all the parts of its text.
func (s server) read(url string) (notes, text string, err error) {
	for index := 0; ; {
		arguments := map[string]any{"url": url, "max_length": 999_999, "start_index": index}
		res, err := s.CallTool(context.Background(), &mcp.CallToolParams{Name: "fetch", Arguments: arguments})
		if err != nil {
			return "", "", err
		}
		result := res.Content[0].(*mcp.TextContent).Text
		if res.IsError {
			return "", "", fmt.Errorf("fetching %s: %s", url, result)
		}
		notes, part, _ := strings.Cut(result, "Contents of "+url+":\n")
		next := nextPart.FindStringSubmatch(part)
		if next == nil {
			return notes, text + part, nil
		}
		text += strings.TrimSuffix(part, next[0])
		index, _ = strconv.Atoi(next[1])
	}
}
