package filter

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const (
	maxDefinition = 1 << 20
	maxHidden     = 1000 // records of hidden tools
)

// Tools holds tool definitions by name, each in the form that Canonical gives.
type Tools map[string]string

// Canonical returns JSON with sorted keys and no spacing, so that equal
// definitions are equal strings. It refuses a repeated key, whose other value a
// client might show.
func Canonical(raw string) (string, error) {
	if len(raw) > maxDefinition || !gjson.Valid(raw) || repeatsKey(gjson.Parse(raw)) {
		return "", errors.New("a tool's definition is over 1 MiB or repeats a key")
	}
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return "", err
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSpace(buf.String()), err
}

func repeatsKey(value gjson.Result) (repeats bool) {
	if value.Type != gjson.JSON {
		return false
	}
	seen := map[string]bool{}
	value.ForEach(func(key, child gjson.Result) bool {
		repeats = value.IsObject() && seen[key.Str] || repeatsKey(child)
		seen[key.Str] = true
		return !repeats
	})
	return repeats
}

// toolMemory is what the lists so far have shown. Only FromServer uses it.
type toolMemory struct {
	hidden  map[string]bool
	matched map[int]bool // by a rule's index; also set once it was warned of
}

func (r *Relay) filtersTools() bool { return len(r.Rules) > 0 || r.Pinned != nil }

func isLastPage(result object) bool { return result.get("nextCursor").Type == gjson.Null }

// filter returns one page of tools without those that are not on offer.
func (r *Relay) filter(tools gjson.Result, lastPage bool) string {
	if r.tools.hidden == nil {
		r.tools = toolMemory{map[string]bool{}, map[int]bool{}}
	}
	if !tools.IsArray() {
		return "[]"
	}
	page := editArray(tools, func(tool gjson.Result) string {
		name, err := toolName(tool)
		for i, rule := range r.Rules {
			r.tools.matched[i] = r.tools.matched[i] || rule.Matches(name)
		}
		reason := r.Rules.Decide(name).Reason
		drifted := reason == "" && r.Pinned != nil
		if err != nil {
			reason = "ambiguous or malformed"
		} else if drifted {
			reason = r.compare(name, tool)
		}
		if reason == "" {
			return tool.Raw
		}
		if name = r.brief(name); !r.tools.hidden[name] && len(r.tools.hidden) < maxHidden {
			r.tools.hidden[strings.Clone(name)] = true
			_ = r.Audit.Record(audit.Denied, audit.Fields{"kind": "listing", "tool": name, "reason": reason})
			if drifted {
				ui.Warnf("the tool %q is hidden: it is %s", name, reason)
			}
		}
		return ""
	})
	for i, rule := range r.Rules {
		if lastPage && !r.tools.matched[i] {
			r.tools.matched[i] = true
			ui.Warnf("--%s %s matches none of the server's tools; check its spelling", rule.Flag(), rule.Glob)
		}
	}
	return page
}

func toolName(tool gjson.Result) (string, error) {
	o, err := readObject(tool, "name")
	name := o.get("name").Str
	if err == nil && (name == "" || hasControl(name)) {
		err = errors.New("a tool has no valid name")
	}
	return name, err
}

// definition masks first, so that no secret reaches a lock file.
func (r *Relay) definition(tool gjson.Result) (string, error) {
	return Canonical(r.Mask.JSON(tool.Raw, true))
}

// compare says how a tool differs from the lock, or is empty if it does not.
func (r *Relay) compare(name string, tool gjson.Result) string {
	const fix = "; review it with mcp-box lock"
	pinned, known := r.Pinned[name]
	if !known {
		return "not in the lock" + fix
	}
	if now, err := r.definition(tool); err != nil || now != pinned {
		return "different from the lock" + fix
	}
	return ""
}

// drift asks the server for its tools as they are now. It does so before every
// call, because a server need not announce a change.
func (r *Relay) drift(name string, meta gjson.Result) (reason string, err error) {
	if _, known := r.Pinned[name]; !known {
		return r.compare(name, gjson.Result{}), nil
	}
	listed := false
	err = r.listTools(protocolMeta(meta), func(tool gjson.Result) error {
		if got, _ := toolName(tool); got == name && reason == "" {
			listed, reason = true, r.compare(name, tool)
		}
		return nil
	})
	if !listed {
		reason = "no longer listed by the server"
	}
	return reason, err
}
