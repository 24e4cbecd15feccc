package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/rpc"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

type callCmd struct {
	Server    string `arg:"" help:"The server, as for run."`
	Tool      string `arg:"" help:"The tool; mcp-box tools lists them."`
	Arguments string `arg:"" optional:"" help:"Its arguments as a JSON object, or - to read them from standard input."`
	grantFlags
	jsonFlag
}

func (callCmd) Help() string {
	return "It prints the result's text, or with --json all of it, and exits with 1 if the tool reports an error." +
		examples(`call sqlite read_query '{"query": "select 6 * 7"}'`)
}

func (c *callCmd) arguments() (json.RawMessage, error) {
	data := []byte(cmp.Or(c.Arguments, "{}"))
	if c.Arguments == "-" {
		data, _ = io.ReadAll(io.LimitReader(os.Stdin, rpc.MaxLine)) // what is cut short is not JSON
	}
	data, err := safetext.Decode(data)
	if err == nil {
		err = json.Unmarshal(data, new(json.RawMessage))
	}
	if err != nil || !gjson.ParseBytes(data).IsObject() {
		return nil, ui.Usagef(`the arguments are not one JSON object; write them as '{"name": "value"}'`)
	}
	return data, nil
}

func (c *callCmd) Run(in *invocation) error {
	arguments, err := c.arguments()
	if err != nil {
		return err
	}
	client, done, err := c.connect(in, c.Server)
	if err != nil {
		return err
	}
	defer done()
	result, err := client.Call(in.ctx, c.Tool, arguments)
	if err != nil && in.ctx.Err() == nil {
		ui.Error(err)
		return findings(false)
	} else if err != nil {
		return err
	}
	if c.JSON {
		err = ui.JSON(os.Stdout, json.RawMessage(result.Raw))
	} else {
		printResult(result)
	}
	return cmp.Or(err, findings(!result.Get("isError").Bool()))
}

func printResult(result gjson.Result) {
	blocks := result.Get("content").Array()
	if len(blocks) == 0 {
		fmt.Println(safetext.Clean(cmp.Or(result.Get("structuredContent").Raw, result.Raw)))
	}
	for _, block := range blocks {
		text := cmp.Or(block.Get("text").Str, block.Get("resource.text").Str)
		if kind := block.Get("type").Str; text == "" && kind != "text" {
			text = fmt.Sprintf("[%s; --json has its data]", strings.TrimSpace(kind+" "+block.Get("mimeType").Str))
		}
		for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
			cells := strings.Split(strings.TrimSuffix(line, "\r"), "\t")
			for i := range cells {
				cells[i] = safetext.Clean(cells[i])
			}
			fmt.Println(strings.Join(cells, "\t"))
		}
	}
}
