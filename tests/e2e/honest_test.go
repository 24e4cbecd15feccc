package e2e

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
)

func TestAMaskIsNeverWrittenBack(t *testing.T) {
	const token = "ghp_Zk81mQp4Xv7LcT2nB9wRy5HdJ3sF6gAe0uKo"
	b := newBox(t)
	b.write("outside/.env", "NODE_ENV=production\nTOKEN="+token+"\n")
	const app = "mode = 'production'\ntoken = '" + token + "'\n"
	b.write("w/app.js", app)
	b.write("w/long.txt", "needle "+strings.Repeat("x", 457)+" "+token+strings.Repeat(" x", 100))
	p := b.connect("run", "filesystem", "-w", "w", "--env-file", "outside/.env")

	read := p.text("read_text_file", object{"path": "app.js"})
	equal(t, "the file as read", read, strings.Replace(app, token, "[masked:TOKEN]", 1))
	refused := p.call("write_file", object{"path": "app.js", "content": read})
	equal(t, "isError", refused.Get("result.isError").Bool(), true)
	contains(t, refused.Raw, "[masked:TOKEN]", "edit other lines")
	equal(t, "the file", b.read("w/app.js"), app)
	contains(t, column(b.records("denied"), "reason"), "[masked:TOKEN]")

	p.text("edit_file", object{"path": "app.js", "edits": []object{{"oldText": "production", "newText": "test"}}})
	equal(t, "the file after an edit", b.read("w/app.js"), strings.Replace(app, "production", "test", 1))
	found := p.text("search_content", object{"pattern": "needle"})
	equal(t, "a cut token in "+found, strings.Contains(found, token[:8]), false)
}

func TestAKeyStaysMaskedHoweverTheShellShowsIt(t *testing.T) {
	b := newBox(t)
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte("a seed for a key, of just 32 B..")))
	must(t, err)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	body := strings.Split(key, "\n")[1]
	account := marshal(object{"type": "service_account", "private_key": key})
	b.write("account.json", strings.ReplaceAll(account, `,"`, ",\n\""))
	const script = `set | grep ^SA=; export -p; jq -r .private_key <<<"$SA"; jq -r .type <<<"$SA"; cut -c -90 <<<"$SA"`

	b.sh(script, "-e", "SA="+account).ok(body)
	b.sh(script, "--secret", "SA=file:account.json").ok("[masked:SA]", "\nservice_account\n").lacks(body[24:36])
}

func TestPasswordsInURLsStayOutOfTheAuditLog(t *testing.T) {
	const url = "postgresql://app:sw0rdfish@localhost/db"
	b := newBox(t)
	b.run("run", "shell", "--", "echo", url).prints(url)
	p := b.connect("run", "shell")
	contains(t, p.text("run_command", object{"command": "echo " + url}), url)
	p.text("run_command", object{"command": ": " + strings.Repeat("x", 985) + " " + url})
	p.close()
	equal(t, "files with the password", len(grep(b.state(), "sw0r")), 0)
	contains(t, column(b.records("start"), "command")+column(b.records("call"), "arguments"), "app:[masked]@localhost")
}

func TestDenyingAToolDeniesItsAlias(t *testing.T) {
	b := newBox(t)
	b.write("a", "text")
	denied := b.connect("run", "filesystem", "-w", ".", "--deny-tool", "read_text_file")
	equal(t, "read_file is listed", strings.Contains(denied.tools(), "read_file"), false)
	contains(t, denied.call("read_file", object{"path": "a"}).Get("error.message").Str, "another name")

	old := b.connect("run", "filesystem", "-w", ".", "--deny-tool", "read_file")
	contains(t, old.tools(), "read_text_file")
	old.awaitStderr(`"read_text_file" seems to do the same`)
	equal(t, "the text", old.text("read_text_file", object{"path": "a"}), "text")
}

func TestWorkWithNoFolderSaysThatItWillBeLost(t *testing.T) {
	b := newBox(t)
	const lost = "lost when"
	b.run("config", "filesystem").ok(lost, "-w DIR")
	b.run("config", "filesystem", "-w", ".").ok().lacks(lost)
	b.run("config", "fetch").ok().lacks(lost)

	p := b.connect("run", "shell")
	contains(t, p.text("run_command", object{"command": "echo a >f"}), lost, "--workspace")
	equal(t, "a note on a read", strings.Contains(p.text("run_command", object{"command": "cat f"}), lost), false)
	kept := b.connect("run", "shell", "-w", ".").text("run_command", object{"command": "echo a >f"})
	equal(t, "the result with a workspace", kept, "Exit Code: 0")
}

func TestACallThatIsCutOffFailsAndOneThatReportsProgressIsNot(t *testing.T) {
	b := newBox(t)
	slow := callParams("run_command", object{"command": "sleep 5; echo finished"})
	silent, alive := b.connect("run", "shell"), b.connect("run", "shell")
	silent.post("tools/call", slow...)
	alive.post("tools/call", append(slow, `"_meta":{"progressToken":1}`)...)
	must(t, alive.in.Close())

	equal(t, "the status", silent.close(), 125)
	silent.awaitStderr("a request unfinished")
	line := alive.line()
	for strings.Contains(line, "notifications/progress") {
		line = alive.line()
	}
	contains(t, line, "finished")
	equal(t, "the status with progress", alive.wait(), 0)
}

func TestImagesHoldWhatCommandsExpect(t *testing.T) {
	b := newBox(t)
	for _, image := range [][]string{{"shell"}, {"filesystem"}, {"sqlite"}, {"shell", "--base", "node"}} {
		b.run(slices.Concat([]string{"run", "-e", "TZ=Asia/Tokyo"}, image, []string{"--", "date", "-d", "@0", "+%R"})...).
			prints("09:00")
	}
	const query = "SELECT time(0, 'unixepoch', 'localtime') AS t"
	contains(t, b.connect("run", "sqlite", "-e", "TZ=Asia/Tokyo").text("read_query", object{"query": query}), "09:00")
	b.sh(`set -e; cd /tmp; echo a >a; echo b >b; diff -u a b | patch a; cmp a b; file -b a; bc <<<'2^70'
		printf '\xe9' | iconv -f cp1252 -t utf-8; zip -q z a; unzip -p z | xz | xzcat | bzip2 | bzcat | xxd -p
		printf '%s\n' 1s/b/c/ w q | ed -s a; rev a | column -t; getconf PAGESIZE; ps -o comm= $$; which tree hostname tput`).
		ok("ASCII text", "1180591620717411303424", "é620a\nc\n", "bash")
	progress := b.connect("run", "shell").text("run_command", object{"command": `printf '\r%s%%' {1..9000}`})
	contains(t, progress, "STDOUT:\n9000%\n[Shown as on a terminal")
}
