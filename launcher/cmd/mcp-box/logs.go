package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"

	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const recentLogs = 20

type logsCmd struct {
	ID     string `arg:"" optional:"" help:"A sandbox's ID, a unique prefix of one, or a server's name with one match; without one, the last 20 sandboxes."`
	Follow bool   `short:"f" help:"Keep printing until the sandbox ends; without an ID, follow new ones too."`
	Denied bool   `help:"Print only the hosts that were denied, as flags that grant them."`
	JSON   bool   `help:"Print the records as they are stored, one a line."`
}

func (c *logsCmd) Run(in *invocation) error {
	logs.CloseAbandoned()
	var files []logs.File
	if c.ID == "" {
		files = logs.Newest(logs.Files(""), recentLogs)
		slices.Reverse(files)
	} else if file, err := logs.Find(c.ID); err != nil {
		return err
	} else {
		files = append(files, file)
	}

	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	seen := map[string]bool{}
	show := func(r logs.Record) {
		switch flag := r.Get("flag").Str; {
		case c.Denied && (flag == "" || seen[flag]):
		case c.JSON:
			fmt.Fprintf(out, "%s\n", ui.CleanJSON([]byte(r.Raw)))
		case c.Denied:
			seen[flag] = true
			fmt.Fprintln(out, safetext.Clean(flag))
		default:
			fmt.Fprintln(out, safetext.Clean(r.String()))
		}
	}
	if c.Follow {
		return logs.Follow(in.ctx, files, c.ID == "", func(r logs.Record) { show(r); _ = out.Flush() })
	}
	for _, f := range files {
		if _, err := f.Read(0, show); err != nil {
			return err
		}
	}
	return nil
}
