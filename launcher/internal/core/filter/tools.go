package filter

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

const (
	maxDefinition = 1 << 20
	maxHidden     = 1000 // records of hidden tools
	maxTwins      = 10   // warnings
	maxCompared   = 200  // tools of a page
)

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

func (f *Filter) filtersTools() bool { return len(f.Rules) > 0 || f.Pinned != nil }

func isLastPage(result rpc.Object) bool { return result.Get("nextCursor").Type == gjson.Null }

// The verdicts on a tool, besides those of the tool rules.
const (
	badName     policy.Verdict = "bad-name"
	notInLock   policy.Verdict = "not-in-lock"
	drifted     policy.Verdict = "drifted"
	delisted    policy.Verdict = "delisted"
	notChecked  policy.Verdict = "not-checked"
	serverGone  policy.Verdict = "server-gone"
	carriesMask policy.Verdict = "carries-mask"
)

const reviewLock = "; review it with mcp-box lock"

// decideByName makes the decisions that need no word from the server.
func (f *Filter) decideByName(name string) policy.Decision {
	if name == "" || rpc.HasControl(name) {
		return policy.Refuse(badName, "not a valid name")
	}
	decision := f.Rules.Decide(name)
	if !decision.Refused() && f.Pinned != nil && len(f.Pinned[name]) == 0 {
		return policy.Refuse(notInLock, "not in the lock"+reviewLock)
	}
	return decision
}

// decideListed decides on a tool as the server lists it.
func (f *Filter) decideListed(tool gjson.Result) (name string, decision policy.Decision) {
	name, err := toolName(tool)
	if err != nil {
		return name, policy.Refuse(badName, "ambiguous or malformed")
	}
	decision = f.decideByName(name)
	if decision.Refused() || f.Pinned == nil {
		return name, decision
	}
	if now, err := f.definition(tool); err != nil || !slices.Contains(f.Pinned[name], now) {
		return name, policy.Refuse(drifted, "different from the lock"+reviewLock)
	}
	return name, decision
}

// checkDrift asks the server for its tools as they are now. It does so before
// every call, because a server need not announce a change. It waits for as long
// as the client does, since the server may be busy with an earlier call.
func (f *Filter) checkDrift(call *clientMessage) policy.Decision {
	decision := policy.Refuse(delisted, "no longer listed by the server")
	err := f.listTools(call.cancelled, protocolMeta(call.params.Get("_meta")), func(tool gjson.Result) error {
		if name, _ := toolName(tool); name == call.tool() && (decision.Verdict == delisted || !decision.Refused()) {
			_, decision = f.decideListed(tool)
		}
		return nil
	})
	if err != nil {
		return policy.Refuse(notChecked, "not checked against the lock: "+err.Error())
	}
	return decision
}

// listings is what the server's lists have shown so far. Only readServer uses it.
type listings struct {
	hidden  map[string]bool
	twins   map[string]bool // the tools that were warned of
	matched map[int]bool    // by a rule's index; also set once it was warned of
}

// filterPage returns one page of tools without those that are not on offer.
func (f *Filter) filterPage(tools gjson.Result, lastPage bool) string {
	if !tools.IsArray() {
		return "[]"
	}
	descriptions := map[string]string{}
	page := rpc.EditArray(tools, func(tool gjson.Result) string {
		name, decision := f.decideListed(tool)
		if len(descriptions) < maxCompared && len(name) < 200 {
			descriptions[name] = safetext.Cut(tool.Get("description").Str, 1<<10)
		}
		for i, rule := range f.Rules {
			f.listings.matched[i] = f.listings.matched[i] || rule.Matches(name)
		}
		if decision.Refused() {
			f.recordHidden(f.brief(name), decision)
			return ""
		}
		return tool.Raw
	})
	f.warnOfTwins(descriptions)
	for i, rule := range f.Rules {
		if lastPage && !f.listings.matched[i] {
			f.listings.matched[i] = true
			f.Warnf("--%s %s matches none of the server's tools; check its spelling", rule.Flag(), rule.Glob)
		}
	}
	return page
}

// warnOfTwins names a tool on offer that seems to be a denied one under another name.
// descriptions has those of a page's first tools, by name.
func (f *Filter) warnOfTwins(descriptions map[string]string) {
	for old, about := range descriptions {
		if lower := strings.ToLower(about); !strings.Contains(lower, "deprecated") && !strings.Contains(lower, "alias") {
			continue
		}
		for word := range strings.FieldsFuncSeq(about, func(r rune) bool { return strings.ContainsRune(" \n.,:;()`'\"", r) }) {
			denied, open := word, old
			if _, isTool := descriptions[word]; !isTool || len(f.listings.twins) == maxTwins {
				continue
			} else if f.Rules.Decide(open).Refused() {
				denied, open = open, denied
			}
			if f.Rules.Decide(denied).Verdict == policy.ToolDenied && !f.Rules.Decide(open).Refused() && !f.listings.twins[open] {
				f.listings.twins[strings.Clone(open)] = true
				f.Warnf("%q is denied, but %q seems to do the same; deny that too", f.brief(denied), f.brief(open))
			}
		}
	}
}

func (f *Filter) recordHidden(name string, decision policy.Decision) {
	if f.listings.hidden[name] || len(f.listings.hidden) == maxHidden {
		return
	}
	f.listings.hidden[strings.Clone(name)] = true
	_ = f.Audit.Record(audit.Denied, audit.Fields{"kind": "listing", "tool": name, "reason": decision.Reason})
	if decision.Verdict == notInLock || decision.Verdict == drifted {
		f.Warnf("the tool %q is hidden: it is %s", name, decision.Reason)
	}
}

func toolName(tool gjson.Result) (string, error) {
	o, err := rpc.ReadObject(tool, "name")
	name := o.Get("name").Str
	if err == nil && (name == "" || rpc.HasControl(name)) {
		err = errors.New("a tool has no valid name")
	}
	return name, err
}

// definition masks first, so that no secret reaches a lock file.
func (f *Filter) definition(tool gjson.Result) (string, error) {
	return Canonical(f.Mask.JSON(tool.Raw, true))
}
