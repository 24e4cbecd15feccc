package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/tools/review"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type checkCmd struct {
	specFlag
	jsonFlag
}

func (c *checkCmd) Run(in *invocation) error {
	scope, err := c.require(in)
	if errors.As(err, new(ui.UsageError)) {
		return err
	} else if err == nil {
		err = cmp.Or(review.Check(scope), errors.Join(scope.UnfitForCluster()...))
	}
	if err == nil {
		names := append([]string{}, scope.Spec.Names()...)
		return c.report(map[string]any{"valid": true, "servers": names, "errors": []string{}},
			[][]string{{fmt.Sprintf("%s is valid: %s", scope.Spec.Path, strings.Join(names, ", "))}})
	}
	ui.Error(err)
	result := map[string]any{"valid": false, "servers": []string{}, "errors": strings.Split(err.Error(), "\n")}
	if err := c.report(result); err != nil {
		return err
	}
	return findings(false)
}
