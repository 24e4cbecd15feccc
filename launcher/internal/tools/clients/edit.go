package clients

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A document is the text of a client's file, without its byte-order mark.
type document struct {
	client  Client
	text    string
	path    []string       // of the table of servers
	servers map[string]any // as they were when the text was opened
	top     map[string]any
}

func (c Client) open(text string) (*document, error) {
	top, err := c.syntax.decode(text)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, c.syntaxFix(text))
	}
	d := &document{client: c, text: text, path: c.servers, top: top}
	if c.nested != nil {
		// A server that happens to be called "servers" is not such a table.
		nested, _ := tableAt(top, c.nested)
		if _, isServer := nested["type"].(string); nested != nil && !isServer {
			d.path = c.nested
		}
	}
	d.servers, err = tableAt(top, d.path)
	return d, err
}

// syntaxFix names what pasting from a web page does to a file, if that is why it does not parse.
func (c Client) syntaxFix(text string) string {
	if strings.HasPrefix(strings.TrimSpace(text), "```") {
		return "remove the Markdown fence (```) around it"
	} else if _, err := c.syntax.decode(strings.ReplaceAll(text, "\u00a0", " ")); err == nil {
		return "replace its no-break spaces with spaces"
	}
	return "mend the file"
}

// tableAt returns the table at path, or nil if it is absent or null.
func tableAt(table map[string]any, path []string) (map[string]any, error) {
	for _, key := range path {
		switch value := table[key].(type) {
		case nil:
			return nil, nil
		case map[string]any:
			table = value
		case duplicate:
			return nil, fmt.Errorf("%q occurs twice", key)
		default:
			return nil, fmt.Errorf("%q is not a table of servers by name", key)
		}
	}
	return table, nil
}

// change sets the value at keys below the table of servers; nil removes it.
func (d *document) change(value any, keys ...string) (err error) {
	if path := slices.Concat(d.path, keys); value == nil {
		d.text, err = d.client.syntax.remove(d.text, path)
	} else {
		d.text, err = d.client.syntax.set(d.text, path, value)
	}
	return err
}

// put adds e, or changes only those keys of its namesake that must change. It
// returns the entry as it should now decode.
func (d *document) put(e Entry) (want any, err error) {
	if e.Filled != nil {
		e.Env = maps.Collect(maps.All(e.Env))
		maps.Copy(e.Env, e.Filled)
	}
	c, fields := d.client, d.client.fields(e)
	old, ok := d.servers[e.Name].(map[string]any)
	if hasDuplicate(d.servers[e.Name]) {
		return nil, fmt.Errorf("entry %q, or a key in it, occurs twice", e.Name)
	} else if !ok {
		return plain(fields), d.change(fields, e.Name)
	}

	// These would make the client reach a remote server instead.
	stale := []string{"url", "serverUrl", "httpUrl", "headers", "http_headers", "env_http_headers",
		"bearer_token", "bearer_token_env_var", "oauth", "transport", "args"}
	if old["type"] != "stdio" {
		stale = append(stale, "type")
	}
	ours := c.existing(e.Name, old).RunsLauncher()
	if !ours {
		// These were for the other program, and would now steer the launcher.
		stale = append(stale, "cwd", "envFile")
	}
	oldEnv, _ := old[c.env()].(map[string]any)
	env := maps.Clone(oldEnv)
	maps.DeleteFunc(env, func(key string, _ any) bool {
		return !slices.Contains(e.KeepEnv, key) && (!ours || steersLauncher(key))
	})

	entry := maps.Clone(old)
	if len(env) == 0 {
		stale = append(stale, c.env())
	} else {
		fields = slices.DeleteFunc(fields, func(f field) bool { return f.key == c.env() })
		for _, key := range slices.Sorted(maps.Keys(e.Env)) {
			if env[key] = e.Env[key]; !same(oldEnv[key], env[key]) {
				err = errors.Join(err, d.change(env[key], e.Name, c.env(), key))
			}
		}
		for _, key := range slices.Sorted(maps.Keys(oldEnv)) {
			if _, kept := env[key]; !kept {
				err = errors.Join(err, d.change(nil, e.Name, c.env(), key))
			}
		}
		entry[c.env()] = env
	}
	for _, f := range fields {
		if entry[f.key] = plain(f.value); !same(old[f.key], entry[f.key]) {
			err = errors.Join(err, d.change(f.value, e.Name, f.key))
		}
		stale = slices.DeleteFunc(stale, func(key string) bool { return key == f.key })
	}
	for _, key := range stale {
		if _, present := old[key]; present {
			delete(entry, key)
			err = errors.Join(err, d.change(nil, e.Name, key))
		}
	}
	return entry, err
}

// steersLauncher reports whether a variable chooses the launcher's engine, images
// or folders. One left from an earlier entry would override the choice made since.
func steersLauncher(key string) bool {
	return strings.HasPrefix(key, "DOCKER_") || strings.HasPrefix(key, "MCP_BOX_") || key == "XDG_CONFIG_HOME" || key == "XDG_STATE_HOME"
}

func hasDuplicate(value any) bool {
	table, _ := value.(map[string]any)
	return value == (duplicate{}) || slices.ContainsFunc(slices.Collect(maps.Values(table)), hasDuplicate)
}

// finish returns the edited text, having checked that the entries in want (nil
// for a removed one) are as wanted and that nothing else has changed.
func (d *document) finish(want map[string]any) (string, error) {
	errUnsafe := errors.New("its layout cannot be edited safely")
	top, err := d.client.syntax.decode(d.text)
	if err != nil {
		return "", errUnsafe
	}
	servers, _ := tableAt(top, d.path)
	for name := range want {
		if !same(servers[name], want[name]) {
			return "", errUnsafe
		}
	}
	if !same(without(top, d.path, want), without(d.top, d.path, want)) {
		return "", errUnsafe
	}
	return d.text, nil
}

// without returns table less the given entries of the table at path, and less
// the tables on that path that are then empty.
func without(table map[string]any, path []string, entries map[string]any) map[string]any {
	table = maps.Clone(table)
	if len(path) == 0 {
		for name := range entries {
			delete(table, name)
		}
		return table
	}
	inner, _ := table[path[0]].(map[string]any)
	if inner = without(inner, path[1:], entries); len(inner) == 0 {
		delete(table, path[0])
	} else {
		table[path[0]] = inner
	}
	return table
}

// with returns text with the entries in it.
func (c Client) with(text string, entries []Entry) (string, error) {
	d, err := c.open(text)
	if err != nil {
		return "", err
	}
	want := map[string]any{}
	for _, e := range entries {
		if want[e.Name] != nil {
			return "", fmt.Errorf("two entries are called %q", e.Name)
		}
		if want[e.Name], err = d.put(e); err != nil {
			return "", err
		}
	}
	return d.finish(want)
}

// less returns text without the named entries, all of which must run mcp-box.
func (c Client) less(text string, names []string) (string, error) {
	d, err := c.open(text)
	if err != nil {
		return "", err
	}
	want := map[string]any{}
	for _, name := range names {
		value, present := d.servers[name]
		switch {
		case !present:
			continue
		case value == duplicate{}:
			return "", fmt.Errorf("entry %q occurs twice", name)
		case !c.existing(name, value).RunsLauncher():
			return "", fmt.Errorf("entry %q does not run mcp-box", name)
		}
		if want[name] = nil; err == nil {
			err = d.change(nil, name)
		}
	}
	if err != nil {
		return "", err
	}
	return d.finish(want)
}

// Render returns a whole file in the client's shape that holds only entries.
func (c Client) Render(entries []Entry) ([]byte, error) {
	if err := c.checkAll(entries); err != nil {
		return nil, err
	}
	// Adding the entries one by one would parse the text again for each.
	all, tables := object{}, []string{}
	for _, e := range entries {
		all = append(all, field{e.Name, c.fields(e)})
		table, err := c.with("", []Entry{e}) // which also checks that it reads back
		if err != nil {
			return nil, err
		}
		tables = append(tables, table)
	}
	if _, isTOML := c.syntax.(tomlSyntax); isTOML && len(entries) > 0 {
		return []byte(strings.Join(tables, "\n")), nil
	}
	text, err := c.syntax.set("", c.servers, all)
	return []byte(text), err
}

func (c Client) checkAll(entries []Entry) error {
	for _, e := range entries {
		if err := c.check(e); err != nil {
			return err
		}
	}
	return nil
}
