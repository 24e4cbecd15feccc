package clients

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Entry is a stdio server to write into a client's file.
type Entry struct {
	Name, Command string
	Args          []string
	Env           map[string]string
	// KeepEnv names variables of the entry being replaced that stay as they
	// are written there, such as ones that the client fills in.
	KeepEnv []string
	// Filled are variables whose values are written for the client to fill in.
	Filled map[string]string
}

// Existing is a server found in a client's file. Its text is as written, with
// nothing expanded.
type Existing struct {
	Name, Command string
	Args          []string
	Env           map[string]string
	PassEnv       []string // variables that the client hands on from its own environment
	EnvFile       string
	Dir           string // working directory
	Remote        bool   // reached by URL
	URL           string
	Headers       map[string]string
	// HeadersFrom has the headers that the client reads from its own variables, with each as ${NAME}.
	HeadersFrom map[string]string
	OwnClient   bool // it names an OAuth client
	Disabled    bool
	Problem     string // why the entry cannot be understood, if so
}

// RunsLauncher reports whether the entry starts mcp-box, or one of the
// mcp-box-NAME commands that the Nix modules make.
func (e Existing) RunsLauncher() bool {
	name := strings.TrimSuffix(filepath.Base(e.Command), ".exe")
	if name == "mcp-box" || name == ".mcp-box-wrapped" || strings.HasPrefix(name, "mcp-box-") {
		return true
	}
	self, err := os.Executable()
	return err == nil && e.Command == self
}

func (c Client) env() string { return cmp.Or(c.envKey, "env") }

// check refuses an entry that would not reach the launcher as it is written.
func (c Client) check(e Entry) error {
	if e.Name == "" || e.Command == "" {
		return errors.New("an entry needs a name and a command")
	}
	texts := map[string]string{"the command": e.Command}
	for i, arg := range e.Args {
		texts[fmt.Sprintf("argument %d", i+1)] = strings.ReplaceAll(arg, ProjectFolder, "")
	}
	for key, value := range e.Env {
		texts["variable "+quote(key)] = key + "=" + value
	}
	for _, what := range slices.Sorted(maps.Keys(texts)) {
		if text := e.Name + texts[what]; !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return fmt.Errorf("entry %q: its name or %s is not UTF-8 text, which a client's file cannot hold", e.Name, what)
		}
		if mark := c.Expansion(texts[what]); mark != "" {
			return fmt.Errorf("entry %q: %s contains %q, which %s would expand; put the server in a spec with mcp-box add, where text stays as written",
				e.Name, what, mark, c.Title)
		}
	}
	return nil
}

// fields returns the entry in the client's shape.
func (c Client) fields(e Entry) object {
	var fields object
	e.Args = slices.Clone(e.Args)
	for i, arg := range e.Args {
		e.Args[i] = strings.ReplaceAll(arg, ProjectFolder, c.folder)
	}
	if c.kind != "" {
		fields = object{{"type", c.kind}}
	}
	if c.argv {
		fields = append(fields, field{"command", append([]string{e.Command}, e.Args...)})
	} else {
		fields = append(fields, field{"command", e.Command}, field{"args", e.Args})
	}
	if len(e.Env) > 0 {
		var env object
		for _, key := range slices.Sorted(maps.Keys(e.Env)) {
			env = append(env, field{key, e.Env[key]})
		}
		fields = append(fields, field{c.env(), env})
	}
	return fields
}

// existing reads one decoded entry.
func (c Client) existing(name string, value any) Existing {
	e := Existing{Name: name}
	fields, ok := value.(map[string]any)
	if !ok {
		e.Problem = "it is not a table of settings"
		if value == (duplicate{}) {
			e.Problem = "its name occurs twice"
		}
		return e
	}
	text := func(key string, value any) string {
		switch value.(type) {
		case nil:
			return ""
		case duplicate:
			e.Problem = fmt.Sprintf("%q occurs twice", key)
		case map[string]any, []any:
			e.Problem = fmt.Sprintf("%q holds a list or table where text is expected", key)
		}
		return fmt.Sprint(value)
	}
	list := func(key string, value any) (texts []string) {
		items, ok := value.([]any)
		if !ok && value != nil {
			e.Problem = fmt.Sprintf("%q is not one list", key)
		}
		for _, item := range items {
			texts = append(texts, text(key, item))
		}
		return texts
	}
	table := func(key string, value any) map[string]string {
		members, ok := value.(map[string]any)
		if !ok && value != nil {
			e.Problem = fmt.Sprintf("%q is not one table", key)
		}
		texts := map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if members[name] != nil {
				texts[name] = text(name, members[name])
			}
		}
		return texts
	}

	command, args, env := fields["command"], fields["args"], fields[c.env()]
	if old, ok := command.(map[string]any); ok { // Zed's earlier shape
		command, args, env = old["path"], old["args"], old["env"]
	}
	if argv, ok := command.([]any); ok && len(argv) > 0 && args == nil {
		command, args = argv[0], argv[1:]
	}
	e.Command, e.Args = text("command", command), list("args", args)
	e.Env = table(c.env(), env)
	e.PassEnv = list("env_vars", fields["env_vars"])
	e.EnvFile, e.Dir = text("envFile", fields["envFile"]), text("cwd", fields["cwd"])
	e.Remote = fields["url"] != nil || fields["serverUrl"] != nil || fields["httpUrl"] != nil
	if e.Remote {
		e.URL = cmp.Or(text("httpUrl", fields["httpUrl"]), text("url", fields["url"]), text("serverUrl", fields["serverUrl"]))
		e.Headers, e.HeadersFrom = table("headers", fields["headers"]), table("env_http_headers", fields["env_http_headers"])
		maps.Copy(e.Headers, table("http_headers", fields["http_headers"]))
		for name, variable := range e.HeadersFrom {
			e.HeadersFrom[name] = "${" + variable + "}"
		}
		if variable := text("bearer_token_env_var", fields["bearer_token_env_var"]); variable != "" {
			e.HeadersFrom["Authorization"] = "Bearer ${" + variable + "}"
		} else if token := text("bearer_token", fields["bearer_token"]); token != "" {
			e.Headers["Authorization"] = "Bearer " + token
		}
		oauth, _ := fields["oauth"].(map[string]any)
		e.OwnClient = oauth["clientId"] != nil || oauth["client_id"] != nil || fields["auth"] != nil
	}
	e.Disabled = fields["enabled"] == false || fields["disabled"] == true
	return e
}
