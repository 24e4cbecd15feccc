package lock

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Summary says in one line for each server what Diff shows in full.
func Summary(old, next *File) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(union(old.Servers, next.Servers))) {
		before, was := old.Servers[name]
		after, is := next.Servers[name]
		var parts []string
		add := func(differs bool, text string) {
			if differs {
				parts = append(parts, text)
			}
		}
		add(!was, "new")
		add(!is, "gone")
		if was && is {
			add(!before.IsOf(after), "now "+after.Source+", as the spec has changed")
			add(before.ServerImage != after.ServerImage && after.ServerImage != Image{},
				imageChange(before.ServerImage, after.ServerImage))
			add(before.Image != after.Image, imageChange(before.Image, after.Image))
			parts = slices.Concat(parts,
				changes("packages", union(before.Tree, before.Python), union(after.Tree, after.Python)),
				changes("tools", union(before.ModernTools, before.Tools), union(after.ModernTools, after.Tools)))
			add(parts == nil && spelling(before) != spelling(after), "tools changed on revisions with no handshake")
		}
		if parts != nil {
			lines = append(lines, name+": "+strings.Join(parts, "; "))
		}
	}
	return lines
}

func imageChange(before, after Image) string {
	switch {
	case !after.ByVersion():
		return "another image"
	case before.Name == after.Name:
		return fmt.Sprintf("%s from version %s to %s", after.Name, before.Version, after.Version)
	}
	return "now " + after.String()
}

func union[T any](a, b map[string]T) map[string]T {
	all := map[string]T{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	return all
}

// spelling is the same for a value however it was indented.
func spelling(value any) string {
	data, _ := json.Marshal(value)
	var plain any
	_ = json.Unmarshal(data, &plain)
	data, _ = json.Marshal(plain)
	return string(data)
}

func changes[T any](what string, before, after map[string]T) (parts []string) {
	const named = 5
	byKind := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(union(before, after))) {
		old, was := before[key]
		now, is := after[key]
		kind := map[[2]bool]string{{false, true}: "added", {true, false}: "removed", {true, true}: "changed"}[[2]bool{was, is}]
		if key != "" && (was != is || spelling(old) != spelling(now)) {
			byKind[kind] = append(byKind[kind], strings.TrimPrefix(key, "node_modules/"))
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		names := byKind[kind]
		list := strings.Join(names[:min(len(names), named)], ", ")
		if len(names) > named {
			list += fmt.Sprintf(" and %d more", len(names)-named)
		}
		parts = append(parts, fmt.Sprintf("%s %s: %s", what, kind, list))
	}
	return parts
}
