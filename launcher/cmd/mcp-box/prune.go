package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/tools/prune"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type pruneCmd struct {
	specFlag
	All       bool     `help:"Also remove what this launcher and the spec would use, unless it is running."`
	OlderThan string   `aliases:"logs-older-than" placeholder:"AGE" help:"Also remove the audit logs older than this, such as 30d or 12h."`
	State     []string `sep:"none" placeholder:"SERVER" help:"Also remove this server's --state folder."`
	DryRun    bool     `help:"Print what would go, and remove nothing."`
	jsonFlag
}

func (c *pruneCmd) Run(in *invocation) (err error) {
	options := prune.Options{All: c.All, States: c.State, DryRun: c.DryRun}
	if c.OlderThan != "" {
		options.LogsAge = parseAge(c.OlderThan)
		if options.LogsAge <= 0 {
			return ui.Usagef("--older-than: %q is not an age; write one such as 30d or 12h", c.OlderThan)
		}
	}
	scope, err := c.open(in, "")
	if err != nil {
		return err
	}
	removed, err := prune.Run(in.ctx, scope, options)
	if removed == nil {
		return err
	}
	var table [][]string
	for _, item := range removed {
		table = append(table, []string{map[bool]string{false: "removed", true: "would remove"}[c.DryRun],
			item.Kind, item.Name})
	}
	if len(removed) == 0 {
		ui.Infof("nothing to remove")
	}
	return errors.Join(err, c.report(removed, table))
}

// parseAge adds days to Go's durations. It returns zero for anything else.
func parseAge(text string) time.Duration {
	days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16)
	if err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour
	}
	age, _ := time.ParseDuration(text)
	return age
}
