package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/logs"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

const recentLogs = 20

type logsCmd struct {
	ID       string `arg:"" optional:"" help:"A sandbox's ID or a unique prefix of one, or a server's name; without one, every server. Of many sandboxes, the last 20."`
	Follow   bool   `short:"f" help:"Keep printing until the sandbox ends; without an ID, follow new ones too."`
	Denied   bool   `help:"Print only the hosts that were denied, as flags that grant them."`
	Installs bool   `help:"Also show the sandboxes that installed packages."`
	JSON     bool   `help:"Print the records as they are stored, one a line."`
}

func (logsCmd) Help() string {
	return "With --denied, the servers' names and their telemetry hosts go to stderr." + examples("logs", "logs playwright --denied")
}

func (c *logsCmd) Run(in *invocation) error {
	logs.CloseAbandoned()
	files, err := logs.Recent(c.ID, recentLogs, c.Installs)
	if err != nil {
		return err
	}
	if c.Denied && !c.JSON && !c.Follow {
		return printDenied(files)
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

// printDenied keeps standard output to flags, which a shell can pass on. The rest is on stderr.
func printDenied(files []logs.File) error {
	all, err := logs.ReadRefused(files)
	printed := map[string]bool{}
	for _, refused := range all {
		if len(refused.Hosts) > 0 {
			ui.Infof("%s was refused %s", refused.Server, strings.Join(refused.Hosts, ", "))
		}
		for _, host := range refused.Hosts {
			if !printed[host] {
				fmt.Println(safetext.Clean(policy.HostFlag(host)))
			}
			printed[host] = true
		}
		if len(refused.Unneeded) > 0 {
			ui.Infof("%s also asked for telemetry, which it works without: %s", refused.Server, strings.Join(refused.Unneeded, ", "))
		}
	}
	return err
}
