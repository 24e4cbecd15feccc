//go:build linux

package main

import (
	"context"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/lowcache/mcp-box/servers/internal/serve"
)

// tools returns the MCP server. It offers no tool that could only fail.
func (s *server) tools() *serve.Server {
	writable := slices.ContainsFunc(s.roots, func(r *root) bool { return !r.readOnly })
	instructions := "Files in " + strings.Join(s.spellings, ", ") +
		". Relative paths start at " + s.roots[0].path + ". "
	if !writable {
		instructions += "Everything is read-only. "
	}
	m := serve.New("filesystem", strings.TrimSpace(instructions+s.notice))
	s.addReaders(m)
	if writable {
		s.addWriters(m)
	}
	return m
}

func reader(name, title, description string) serve.Tool {
	return serve.Tool{Name: name, Title: title, Description: description, ReadOnly: true, Idempotent: true}
}

func (s *server) addReaders(m *serve.Server) {
	addText(m, s.readText, reader("read_text_file", "Read Text File",
		"Read a text file: all of it, its head or tail, or the lines from startLine to endLine."))
	addText(m, s.readText, reader("read_file", "Read File (Deprecated)",
		"Deprecated: use read_text_file."))
	addText(m, s.readMany, reader("read_multiple_files", "Read Multiple Files",
		"Read several text files at once. A file that fails does not stop the others."))
	addText(m, s.list, reader("list_directory", "List Directory",
		"List a directory's entries, each marked [DIR] or [FILE]."))
	addText(m, s.listSizes, reader("list_directory_with_sizes", "List Directory with Sizes",
		"List a directory's entries with their sizes and a total."))
	addText(m, s.tree, reader("directory_tree", "Directory Tree",
		"Show everything under a directory as a JSON tree of name, type and children. "+
			"A large tree is shown to a lesser depth."))
	addText(m, s.searchFiles, reader("search_files", "Search Files",
		"Find files and directories by a glob on their path, such as **/*.go. To search inside files, "+
			"use search_content."))
	addText(m, s.searchContent, reader("search_content", "Search Content",
		"Find lines that match a regular expression, as path:line:text. Skips binary files, "+
			".git and what .gitignore excludes, and says so."))
	addText(m, s.fileInfo, reader("get_file_info", "Get File Info",
		"Show the size, times, type and permissions of a file or directory."))
	addText(m, s.listAllowed, reader("list_allowed_directories", "List Allowed Directories",
		"List the directories that these tools can reach."))

	media := reader("read_media_file", "Read Media File",
		"Read an image, audio or other binary file as base64, with its MIME type.")
	media.OutputSchema = contentSchema(mediaSchema())
	serve.AddTool(m, media, s.readMedia)
}

func (s *server) addWriters(m *serve.Server) {
	addText(m, alone(s, s.write), serve.Tool{
		Name: "write_file", Title: "Write File", Destructive: true, Idempotent: true,
		Description: "Create a text file or replace all of it, keeping its mode, encoding and line endings. " +
			"The parent directory must exist.",
	})
	addText(m, alone(s, s.edit), serve.Tool{
		Name: "edit_file", Title: "Edit File", Destructive: true,
		Description: "Replace passages of a text file, in order, and return the diff. " +
			"Each oldText must match exactly once; if any does not, nothing is written.",
	})
	addText(m, alone(s, s.mkdir), serve.Tool{
		Name: "create_directory", Title: "Create Directory", Idempotent: true,
		Description: "Create a directory and any missing parents. One that exists is left alone.",
	})
	addText(m, alone(s, s.move), serve.Tool{
		Name: "move_file", Title: "Move File", Destructive: true,
		Description: "Move or rename a file or directory. Fails if the destination exists.",
	})
	addText(m, alone(s, s.delete), serve.Tool{
		Name: "delete_file", Title: "Delete File", Destructive: true, Idempotent: true, Strict: true,
		Description: "Delete a file, link or directory for good. A directory must be empty unless recursive is set.",
	})
}

type textHandler[In any] = func(context.Context, In) (string, error)

// addText offers a tool that answers as the reference server's do: with one
// text block, repeated as structured content. Arguments with a note method add a note to it.
func addText[In any](m *serve.Server, h textHandler[In], t serve.Tool) {
	t.OutputSchema = contentSchema(&jsonschema.Schema{Type: "string"})
	serve.AddTool(m, t, func(ctx context.Context, in In) (*mcp.CallToolResult, error) {
		text, err := h(ctx, in)
		if err != nil {
			return nil, err
		}
		result := serve.Text(text)
		result.StructuredContent = map[string]string{"content": text}
		if noted, ok := any(in).(interface{ note() string }); ok {
			serve.AddNote(result, noted.note())
		}
		return result, nil
	})
}

func contentSchema(content *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{Type: "object", Required: []string{"content"},
		Properties: map[string]*jsonschema.Schema{"content": content}}
}

// alone runs h while no other change is under way, unless the call was
// cancelled as it waited.
func alone[In any](s *server, h textHandler[In]) textHandler[In] {
	return func(ctx context.Context, in In) (string, error) {
		s.changing.Lock()
		defer s.changing.Unlock()
		if err := ctx.Err(); err != nil {
			return "", err
		}
		return h(ctx, in)
	}
}
