package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// ToolRule allows or denies the tools whose names match a glob.
type ToolRule struct {
	Allow bool   `json:"allow"`
	Glob  string `json:"glob"`
	From  Source `json:"from"`
}

// Flag names the flag that makes such a rule, without dashes.
func (r ToolRule) Flag() string {
	if r.Allow {
		return "allow-tool"
	}
	return "deny-tool"
}

// Matches compares a denial without regard to case, in case the server does too.
func (r ToolRule) Matches(tool string) bool {
	glob := r.Glob
	if !r.Allow {
		glob, tool = strings.ToUpper(glob), strings.ToUpper(strings.TrimSpace(tool))
	}
	// A slash in a tool's name is an ordinary character, which * must match.
	matched, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(tool, "/", "\x00"))
	return matched
}

// ToolRules are all the rules of a sandbox.
type ToolRules []ToolRule

// The verdicts of tool rules.
const (
	ToolDenied    Verdict = "denied"
	ToolNotListed Verdict = "not-listed"
)

// Decide says whether a tool is offered. A denial wins; and if any rule allows,
// a tool must match one that does.
func (rules ToolRules) Decide(tool string) Decision {
	hasAllowList, onAllowList := false, false
	for _, r := range rules {
		if !r.Allow && r.Matches(tool) && r.From == Label {
			return Refuse(ToolDenied, "another name for a tool that --deny-tool names")
		} else if !r.Allow && r.Matches(tool) {
			return Refuse(ToolDenied, "denied by --deny-tool "+r.Glob)
		}
		hasAllowList = hasAllowList || r.Allow
		onAllowList = onAllowList || r.Allow && r.Matches(tool)
	}
	if hasAllowList && !onAllowList {
		return Refuse(ToolNotListed, "not named by --allow-tool")
	}
	return Allow()
}

func (r *resolver) addToolRule(allow bool) func(string, Source) error {
	return func(glob string, from Source) error {
		if _, err := path.Match(glob, ""); err != nil || glob == "" {
			return fmt.Errorf("%q is not a glob; write a tool's name, with * or ? for any characters", glob)
		}
		if strings.Contains(glob, ",") {
			return fmt.Errorf("%q would be one tool's name; give each tool its own rule", glob)
		}
		r.Tools = append(r.Tools, ToolRule{allow, glob, from})
		return nil
	}
}

// denyAliases denies each other name, given as ALIAS=TOOL, of a denied tool, unless a rule allows it by that name.
func (r *resolver) denyAliases() {
	for _, pair := range r.aliases {
		alias, tool, _ := strings.Cut(pair, "=")
		named := slices.ContainsFunc(r.Tools, func(rule ToolRule) bool { return rule.Allow && rule.Glob == alias })
		if r.Tools.Decide(tool).Verdict == ToolDenied && !r.Tools.Decide(alias).Refused() && !named {
			r.Tools = append(r.Tools, ToolRule{Glob: alias, From: Label})
		}
	}
}
