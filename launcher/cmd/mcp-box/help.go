package main

import (
	"github.com/alecthomas/kong"

	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type helpCmd struct {
	Command []string `arg:"" optional:"" help:"The command."`
}

func (c *helpCmd) Run(parser *kong.Kong) error {
	topic, err := kong.Trace(parser, c.Command)
	if err == nil {
		err = topic.Error
	}
	if err != nil {
		return ui.Usagef("%w; see mcp-box help", err)
	}
	return topic.PrintUsage(false)
}
