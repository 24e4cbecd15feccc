package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/tests/npm"
)

// mockModel speaks Gemini's API. It makes the calls in one turn, as the client's prompt
// tells a model to, and keeps the request that brings their results.
func mockModel(calls []object, results *atomic.Value) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !strings.HasSuffix(r.URL.Path, ":streamGenerateContent") { // it is also the proxy for all else
			http.Error(w, "not served here", http.StatusForbidden)
			return
		}
		var parts []object
		if sent := gjson.GetBytes(body, "contents.#.parts.#.functionResponse|@flatten"); len(sent.Array()) > 0 {
			results.Store(sent)
			parts = []object{{"text": "All done."}}
		} else {
			for _, call := range calls {
				parts = append(parts, object{"functionCall": call})
			}
		}
		w.Header().Set("Content-Type", "text/event-stream")
		answer := object{"content": object{"role": "model", "parts": parts}, "finishReason": "STOP"}
		fmt.Fprintf(w, "data: %s\n\n", marshal(object{"candidates": []object{answer}}))
	}
}

func TestGeminiCLIUsesAllFourServers(t *testing.T) {
	onlyOnDocker(t)
	b, gemini := nodeBox(t), npm.Gemini(t)
	page := web(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><p>Take 10<sup>3</sup> mg.</p>") })
	var calls []object
	var wants []string
	call := func(tool, want string, args object) {
		args["wait_for_previous"] = true
		calls, wants = append(calls, object{"name": "mcp_" + tool, "args": args}), append(wants, want)
	}
	call("filesystem_write_file", "Successfully wrote", object{"path": "a.txt", "content": "one\ntwo\nthree\n"})
	call("filesystem_read_text_file", "two", object{"path": "a.txt", "head": 2, "tail": 0})
	call("shell_run_command", "3 a.txt", object{"command": "wc -l a.txt", "cwd": "", "stdin": ""})
	call("sqlite_read_query", "42", object{"query": "SELECT 6*7"})
	call("fetch_fetch", "mg.", object{"url": "http://localhost:" + page})
	var results atomic.Value
	model := "http://127.0.0.1:" + web(t, mockModel(calls, &results))

	b.write(b.home+"/.gemini/settings.json", marshal(object{
		"security": object{"auth": object{"selectedType": "gemini-api-key"}},
		"privacy":  object{"usageStatisticsEnabled": false},
		"general":  object{"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		"tools":    object{"useRipgrep": false},
	}))
	for _, server := range [][]string{
		{"filesystem", "-w", "."}, {"shell", "-w", "."}, {"sqlite", "-w", "."},
		{"fetch", "--network", "none", "--allow-host", "localhost:" + page, "--", "--ignore-robots-txt"},
	} {
		b.run(append([]string{"config", "--client", "gemini", "--write"}, server...)...).ok()
	}
	b = b.with("GEMINI_API_KEY=none", "GOOGLE_GEMINI_BASE_URL="+model, "HTTPS_PROXY="+model, "NO_PROXY=127.0.0.1",
		"GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true")
	b.finish(b.unhurried(needProgram(t, "node"), gemini, "--yolo", "--model", "gemini-2.5-pro", "--prompt", "Go.")).
		ok("All done.")

	sent, _ := results.Load().(gjson.Result)
	for i, want := range wants {
		got := sent.Get(fmt.Sprintf(`#(name==%q).response.output`, calls[i]["name"]))
		contains(t, got.Str, want, "wait_for_previous")
	}
}
