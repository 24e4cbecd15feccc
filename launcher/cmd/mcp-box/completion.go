package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/host"
	"github.com/lowcache/mcp-box/launcher/internal/source/bundled"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

// Each script asks the launcher for the words that may follow, and falls back on file names.
var scripts = map[string]string{
	"bash": `_mcp_box() {
  mapfile -t COMPREPLY < <("${COMP_WORDS[0]}" completion bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _mcp_box mcp-box
`,
	"zsh": `#compdef mcp-box
_mcp-box() {
  local -a found
  found=(${(f)"$("${words[1]}" completion zsh -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ ${funcstack[1]} == _mcp-box ]]; then _mcp-box; else compdef _mcp-box mcp-box; fi
`,
	"fish": `function __mcp_box
  set -l words (commandline -opc)
  set -l current (commandline -ct)
  $words[1] completion fish -- $words[2..-1] "$current" 2>/dev/null | string match '*'
  or __fish_complete_path "$current"
end
complete -c mcp-box -f -a '(__mcp_box)'
`,
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCmd) Run(in *invocation, parser *kong.Kong) error {
	if len(in.words) == 0 {
		fmt.Print(scripts[c.Shell])
		return nil
	}
	typed, current := in.words[:len(in.words)-1], in.words[len(in.words)-1]
	for _, word := range candidates(parser.Model.Node, typed, current) {
		if strings.HasPrefix(word, current) {
			fmt.Println(word)
		}
	}
	return nil
}

// candidates returns what may follow the typed words.
func candidates(root *kong.Node, typed []string, current string) (words []string) {
	node, specFile := root, ""
	var awaited *kong.Flag // whose value comes next
	for _, word := range typed {
		flag := awaited
		awaited = nil
		if flag != nil && flag.Name == "file" {
			specFile = word
		} else if word == "--" {
			return nil
		} else if i := slices.IndexFunc(node.Children, func(n *kong.Node) bool { return n.Name == word }); i >= 0 && flag == nil {
			node = node.Children[i]
		}
		for _, f := range slices.Concat(node.AllFlags(true)...) {
			if flag == nil && !f.IsBool() && (word == "--"+f.Name || word == "-"+string(f.Short)) {
				awaited = f
			}
		}
	}
	switch {
	case awaited != nil:
		return values(root, awaited.Value, specFile)
	case strings.HasPrefix(current, "-"):
		for _, f := range slices.Concat(node.AllFlags(true)...) {
			words = append(words, "--"+f.Name)
		}
		return words
	case len(node.Positional) > 0:
		return values(root, node.Positional[0], specFile)
	case node == root:
		return commands(root)
	}
	return nil
}

func commands(root *kong.Node) (names []string) {
	for _, child := range root.Children {
		names = append(names, child.Name)
	}
	return names
}

func values(root *kong.Node, v *kong.Value, specFile string) (words []string) {
	switch v.Name {
	case "command":
		return commands(root)
	case "server", "state":
		f, _ := spec.Load(host.Describe(""), specFile)
		return append(bundled.ServerNames(), f.Names()...)
	case "id":
		return state.Claims()
	case "client":
		return clients.Names()
	case "network":
		return []string{string(policy.None), string(policy.Public), string(policy.Bridge)}
	case "profile":
		for _, p := range policy.Profiles() {
			words = append(words, p.Name)
		}
	}
	if v.Enum != "" {
		return v.EnumSlice()
	}
	return words
}
