package ui

import (
	"encoding/json"
	"testing"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`é 日本 "a\b" 🙂`: `é 日本 "a\b" 🙂`, "\x1b[2J\r\n\t": `\x1b[2J\r\n\t`, "\x9b\u009b\x7f": `\x9b\u009b\x7f`, "a\u202eb\u200b\U000e0041": `a\u202eb\u200b\U000e0041`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCleanJSONKeepsTheValue(t *testing.T) {
	const text = "é\x7f\u202e\U000e0041"
	clean := CleanJSON([]byte(`"` + text + `"`))
	var back string
	if err := json.Unmarshal(clean, &back); err != nil || back != text || string(clean) != `"é\u007f\u202e\udb40\udc41"` {
		t.Errorf("%s: %v", clean, err)
	}
}
