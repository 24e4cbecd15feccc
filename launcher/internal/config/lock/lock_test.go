package lock

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// testdata/v1.lock stands for what users have stored. It never changes.
func TestFormatOneStillOpensAndIsWrittenTheSame(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.lock")
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{string(text), "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")} {
		f, err := Parse("lock", []byte(saved))
		if err != nil || string(f.Bytes()) != string(text) {
			t.Fatalf("%v", err)
		}
		demo := f.Servers["demo"]
		tools, err := demo.Pinned()
		if err != nil || tools["t"][0] != "{\"description\":\"a <b> é \u202e\",\"name\":\"t\"}" {
			t.Errorf("%v, %v", tools, err)
		}
		if none, _ := f.Servers["remote"].Pinned(); none == nil {
			t.Error("a server with no tools must still be pinned")
		}
	}
}

func TestDamagedLocksAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "damaged", "{}": "no version", "<<<<<<< ours": "damaged", `{"version":2,"servers":[]}`: "upgrade",
		`{"version":1,"servers":{"a":{}}}`: "not pinned", `{"version":1,"servers":{"a":{"image":{"ref":"a:latest"}}}}`: "not pinned",
		`{"version":1,"servers":{"a":{"image":{"ref":"a:latest","id":"sha256:1"}}}}`: "not pinned",
	} {
		if _, err := Parse("lock", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
