package safetext

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestTextAsEditorsSaveIt(t *testing.T) {
	const clean = "A=é\nB=2\n"
	little := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("A=é\r\nB=2\r\n")) {
		little = append(little, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{clean, "\ufeffA=é\r\nB=2\r\n", "A=é\rB=2\r", string(little)} {
		if got, err := Decode([]byte(saved)); string(got) != clean || err != nil {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
	if _, err := Decode([]byte("A=1\nB=\xe9")); !strings.Contains(fmt.Sprint(err), "line 2 is not UTF-8") {
		t.Errorf("Latin-1: %v", err)
	}
}

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`é 日本 "a\b" 🙂`: `é 日本 "a\b" 🙂`, "\x1b[2J\r\n\t": `\x1b[2J\r\n\t`, "\x9b\u009b\x7f": `\x9b\u009b\x7f`, "a\u202eb\u200b\U000e0041": `a\u202eb\u200b\U000e0041`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
