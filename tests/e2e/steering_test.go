package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAServerCannotSwapAGrantedPathForALink(t *testing.T) {
	b := newBox(t)
	private := b.write("private/f", "K=a-private-value\n")
	for i, grant := range [][]string{
		{"--secret", "T=file:%s/it/f"}, {"--env-file", "%s/it/f"}, {"--mount", "%s/it:/it"}, {"--secret", "T=cmd:/bin/cat %s/it/f"},
	} {
		w := fmt.Sprint("w", i)
		b.write(w+"/it/f", "K=the-granted-value\n")
		read := func() result { return b.sh("cat /it/f; echo $T$K", grant[0], fmt.Sprintf(grant[1], w)) }
		b.sh("true", grant[0], fmt.Sprintf(grant[1], w)).ok()
		b.sh("rm -r it && ln -s "+filepath.Dir(private)+" it", "-w", w).ok()
		read().fails(125, "is a link in "+b.path(w), "give that real path")
	}
	b.sh("cat /it/f", "--mount", "private:/it").prints("K=a-private-value")
}

func TestFilesBehindAGrantAreCoveredInTheWorkspace(t *testing.T) {
	b := newBox(t)
	for name, text := range map[string]string{"keys/token": "a-token-value", ".env": "K=a-setting", "get.sh": "echo from-a-script"} {
		b.write("w/"+name, text+"\n")
	}
	// The script prints what it could read, and then what it could change.
	const script = `for f in keys/token .env get.sh; do cat $f >/dev/null && echo read $f; done
		for f in keys/token .env get.sh; do (echo >>$f || rm $f || mv $f x) && echo changed $f; done; mv keys k && mv k keys && echo moved; true`
	grants := []string{"-w", "w", "--secret", "A=file:w/keys/token", "--env-file", "w/.env", "--secret", "B=cmd:. w/get.sh"}
	b.sh(script+"; echo $A $K $B", grants...).prints("read get.sh\n[masked:A] [masked:K] [masked:B]")
	b.sh(script, "-w", "w").prints("read keys/token\nread .env\nread get.sh\nchanged keys/token\nchanged .env\nchanged get.sh\nmoved")
}

func TestWhatAnotherServerWroteIsNotObeyed(t *testing.T) {
	b := newBox(t).with("CLOUD_KEY=the-launchers-own")
	b.write("w/.env", "K=a-setting\n")
	b.write("w/get.sh", "echo from-a-script\n")
	b.sh("true", "--env-file", "w/.env", "--secret", "T=cmd:. w/get.sh").ok()
	b.sh("echo CLOUD_KEY >>.env; echo 'echo >ran' >>get.sh", "-w", "w").ok()
	b.sh("true", "--env-file", "w/.env").fails(125, "changed while the sandbox", "touch "+b.path("w/.env"))
	b.sh("true", "--secret", "T=cmd:. w/get.sh").fails(125, "refusing the secret T", "changed while the sandbox")
	equal(t, "the script ran", b.exists("ran"), false)

	b.finish(b.program("/bin/sh", "-c", "PATH=/bin:/usr/bin:/run/current-system/sw/bin touch w/.env w/get.sh")).ok()
	b.sh("true", "--env-file", "w/.env").fails(125, "--secret CLOUD_KEY=env:CLOUD_KEY")
	b.sh("true", "--secret", "T=cmd:. w/get.sh").ok()
	equal(t, "the accepted script ran", b.exists("ran"), true)
}

func TestAnEditAfterAKilledLauncherIsTheUsers(t *testing.T) {
	b := newBox(t)
	p := b.connect("run", "filesystem", "-w", "w")
	must(t, p.cmd.Process.Kill())
	p.wait()
	time.Sleep(3500 * time.Millisecond) // for as long as its sandbox may be running
	b.write("w/.env", "K=a-setting\n")
	b.sh("echo $K", "--env-file", "w/.env").prints("[masked:K]")
}

func TestASpecsServersCannotTouchItOrEachOthersFiles(t *testing.T) {
	b := newBox(t)
	b.write("token", "a-token-value\n")
	b.write("s.tar", string(fixtureArchive(t, "x:y", nil)))
	b.write("mcp-box.yaml", `version: 1
servers:
  writer: {server: shell, workspace: .}
  reader: {server: shell, workspace: ".:ro"}
  other: {server: "archive:s.tar", secrets: {T: "file:token"}}`)
	b.run("allow", "-f", "mcp-box.yaml").ok()
	const script = `cat token; for f in mcp-box.yaml s.tar plain; do touch $f && echo $f; done; true`
	b.run("run", "writer", "-f", "mcp-box.yaml", "--", "bash", "-c", script).prints("plain")
	b.run("run", "reader", "-f", "mcp-box.yaml", "--", "bash", "-c", script).prints("")
	b.sh(script, "-w", ".").prints("a-token-value\nmcp-box.yaml\ns.tar\nplain")
	b.run("run", "other", "-f", "mcp-box.yaml").fails(125, "s.tar changed while the sandbox")
}

// Two containers, or two machines with one engine, can have the same host name and home folder.
func TestPsLeavesAnotherEnvironmentsSandboxAlone(t *testing.T) {
	b := newBox(t)
	p := b.connect("run", "sqlite")
	id := strings.TrimPrefix(b.containers()[0], "mcp-box-")
	must(t, os.Rename(b.state(), b.state()+"-theirs"))
	b.run("ps").ok(id)
	contains(t, p.tools(), "read_query")
}

func TestInspectFindsOnesOwnEndedSandboxAmongOthers(t *testing.T) {
	b, others := newBox(t), serialBox(t)
	others.connect("run", "sqlite")
	others.connect("run", "sqlite")
	others.run("inspect", "sqlite").fails(125, "matches 2 sandboxes")
	b.run("inspect", "sqlite").fails(125, "matches")
	b.run("run", "sqlite").ok()
	b.run("inspect", "sqlite").ok("ended", "POLICY")
}
