package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/tools/prune"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type pruneCmd struct {
	specFlag
	All       bool     `help:"Also remove what this launcher and the spec would use, unless it is running."`
	OlderThan string   `aliases:"logs-older-than" placeholder:"AGE" help:"Also remove the audit logs and snapshots older than this, such as 30d or 12h."`
	State     []string `sep:"none" placeholder:"SERVER" help:"Also remove this server's --state folder, or its volume claim."`
	Snapshots bool     `help:"Also remove all that undo could take back, but for running sessions."`
	UndoSize  string   `placeholder:"SIZE" help:"From now on, keep this much for undo, such as 20g."`
	UndoAge   string   `placeholder:"AGE" help:"From now on, keep a session's snapshots this long, such as 7d."`
	DryRun    bool     `help:"Print what would go, and remove nothing."`
	jsonFlag
}

func (c *pruneCmd) Run(in *invocation) (err error) {
	options := prune.Options{All: c.All, States: c.State, DryRun: c.DryRun, Snapshots: c.Snapshots}
	if c.OlderThan != "" {
		options.LogsAge = parseAge(c.OlderThan)
		if options.LogsAge <= 0 {
			return ui.Usagef("--older-than: %q is not an age; write one such as 30d or 12h", c.OlderThan)
		}
	}
	if options.Undo, err = c.undoLimits(); err != nil {
		return err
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

// undoLimits returns the limits of the snapshots, and stores any that are new.
func (c *pruneCmd) undoLimits() (limits snapshot.Limits, err error) {
	if limits, err = snapshot.ReadLimits(); err != nil || c.UndoSize+c.UndoAge == "" {
		return limits, err
	}
	if c.UndoSize != "" {
		if limits.Size, err = policy.ParseSize(c.UndoSize, policy.MiB); err != nil {
			return limits, ui.Usagef("--undo-size: %w", err)
		}
	}
	if c.UndoAge != "" {
		if limits.Seconds = int64(parseAge(c.UndoAge).Seconds()); limits.Seconds <= 0 {
			return limits, ui.Usagef("--undo-age: %q is not an age; write one such as 30d or 12h", c.UndoAge)
		}
	}
	if c.DryRun {
		ui.Infof("snapshots would be kept to %v", limits)
	} else if err = limits.Write(); err == nil {
		ui.Infof("from now on, snapshots are kept to %v", limits)
	}
	return limits, err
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
