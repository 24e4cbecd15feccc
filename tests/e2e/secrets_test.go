package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSecretsReachOnlyTheServer(t *testing.T) {
	b := newBox(t)
	values := map[string]string{"A": "hush-env<&>", "B": "hush-file \"é\"\nline two", "C": "hush-command", "D": "hush-dotenv $HOME #1"}
	b.write("my token", "\ufeff"+strings.ReplaceAll(values["B"], "\n", "\r\n")+"\r\n")
	b.write(".env", "# comment\r\nexport D='"+values["D"]+"'\r\n")
	b = b.with("FROM=" + values["A"])
	grants := []string{"--secret", "A=env:FROM", "--secret", "B=file:my token", "--secret", `C=cmd:printf '%s-command\n' hush`, "--env-file", ".env"}
	p := b.connect(fixtureArgs(t, grants...)...)

	for name, value := range values {
		equal(t, "the hash of "+name, p.text("act", object{"do": "hash", "on": name}), fmt.Sprintf("%x", sha256.Sum256([]byte(value))))
	}
	env := p.text("env", object{"note": values["A"]})
	contains(t, env, "A=[masked:A]", "B=[masked:B]", "C=[masked:C]", "D=[masked:D]")
	p.awaitStderr("D=[masked:D]")

	places := map[string]string{"the result": env, "stderr": p.stderr.String(), "the engine": b.inspected().Raw, "the state folder": fmt.Sprint(grep(b.state(), "hush-") != nil)}
	equal(t, "a secret in the state folder", places["the state folder"], "false")
	id := strings.TrimPrefix(b.containers()[0], "mcp-box-")
	for _, args := range [][]string{{"inspect", id}, {"inspect", id, "--json"}, {"logs", id}, fixtureArgs(t, append(grants, "--dry-run")...), append([]string{"config", "shell"}, grants...)} {
		r := b.run(args...).ok()
		places[fmt.Sprint(args)] = r.stdout + r.stderr
	}
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range processes {
		data, _ := os.ReadFile(path)
		places[path] = string(data)
	}
	for place, text := range places {
		for _, value := range values {
			equal(t, "a secret in "+place, strings.Contains(text, value[:8]), false)
		}
	}
	b.sh("echo $A; echo $A >&2; echo $PLAIN $FROM2", "--secret", "A=env:FROM", "-e", "PLAIN=shown").prints("[masked:A]\nshown").lacks("hush")
}

func TestMissingSecretStopsTheStart(t *testing.T) {
	b := newBox(t)
	b.write("empty", "\n")
	for _, source := range []string{"env:UNSET", "file:absent", "file:empty", "cmd:exit 3"} {
		b.sh("echo ran", "--secret", "TOKEN="+source).fails(125, "the secret TOKEN is missing")
	}
	equal(t, "sandboxes started", len(b.logFiles()), 0)
}

func TestOnlyGrantedVariablesPass(t *testing.T) {
	b := newBox(t).with("OURS=1")
	b.sh("echo ${OURS-unset}").prints("unset")
	b.sh("echo ${OURS-unset} $EMPTY$EQ", "-e", "OURS", "-e", "EMPTY=", "-e", "EQ=a=b,c").prints("1 a=b,c")
}
