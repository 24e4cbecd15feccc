package admit

import (
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kballard/go-shellquote"
)

func TestValues(t *testing.T) {
	w := newWorld(t)
	w.make("token=\ufeffone\r\ntwo\r\n", "env=A=from the file\nE=e", "empty=\n", "large="+strings.Repeat("x", maxValue+1))
	plan := w.admit("env-file=@/env", "secret=A=env:CLOUD_KEY", "secret=B=file:@/token", "secret=C=cmd:true", "env=D=plain", "env=UNSET")
	const want = "[{A from the file true} {E e true} {D plain false} {A the launcher's own true} {B one\ntwo true} {C from the command true}]"
	if got := fmt.Sprint(plan.Values()); got != want {
		t.Errorf("got %s", got)
	}
	for source, why := range map[string]string{"env:UNSET": "is not set", "file:@/absent": "no such file", "file:@/empty": "is empty", "file:@/large": "over the limit", "file:@": "is a directory"} {
		w.refuses(why, "secret=T="+source)
	}
}

func TestAnEnvFileMayBeAShellsPipe(t *testing.T) {
	w := newWorld(t)
	r, pipe, err := os.Pipe()
	w.must(err)
	defer r.Close()
	_, _ = pipe.WriteString("A=piped")
	w.must(pipe.Close())
	w.says([]string{w.admit("workspace=@/p", fmt.Sprint("env-file=/dev/fd/", r.Fd())).Values()[0].Text}, "piped")
}

func TestOnlyCertificatesAreTakenFromACAFile(t *testing.T) {
	w := newWorld(t)
	block := func(kind string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(kind)}))
	}
	w.make("both="+block("PRIVATE KEY")+block("CERTIFICATE"), "key="+block("PRIVATE KEY"))
	if got := string(w.admit("ca-file=@/both").CA()); got != block("CERTIFICATE") {
		t.Errorf("got %s", got)
	}
	w.refuses("holds no certificate", "ca-file=@/key")
}

func TestTheFilesThatACommandNames(t *testing.T) {
	w := newWorld(t)
	w.make("p/get.sh", "p/my é.sh", "p/token", "bin/tool", "home/get.py", "log")
	w.must(os.Chmod(w.path("@/bin/tool"), 0o755))
	w.env["PATH"], w.env["DIR"] = "@/absent:bin", "@/p"
	for command, want := range map[string]string{
		"sh p/get.sh":                        "script @/p/get.sh",
		`. "$DIR/my é.sh"; cat ${DIR}/token`: "script @/p/my é.sh, file @/p/token",
		`bash p/my\ é.sh 2>log`:              "script @/p/my é.sh",
		"python3.12 -I ~/get.py":             "script @/home/get.py",
		"cd p && sh ./get.sh":                "folder @/p, script @/p/./get.sh",
		"tool --config=p/token > log":        "script @/bin/tool, file @/p/token",
		`sh -c 'echo "$(tr -d x <p/token)"'`: "file @/p/token",
		"cat p/tok*":                         "file @/p/token",
		"echo `$PWD/bin/tool`":               "script @/bin/tool",
		"pass show github/token":             "",
	} {
		var got []string
		for _, in := range w.host().namedBy(command) {
			got = append(got, strings.TrimPrefix(string(in.Kind), "secret's ")+" "+w.short(in.Path))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s names %q, want %q", command, got, want)
		}
	}
}

func FuzzAQuotedWordStaysOneWord(f *testing.F) {
	for _, seed := range []string{"a b", `it's "x" $HOME`, "é;>\\", "2>&1"} {
		f.Add(seed)
	}
	h := &Host{LookupEnv: func(string) (string, bool) { return "expanded", true }}
	f.Fuzz(func(t *testing.T, word string) {
		h.splitCommands(word)
		if got := h.splitCommands("cat " + shellquote.Join(word))[0]; word != "" && utf8.ValidString(word) && !slices.Equal(got, []string{"cat", word}) {
			t.Errorf("%q came back as %q", word, got)
		}
	})
}
