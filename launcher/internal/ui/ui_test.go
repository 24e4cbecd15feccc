package ui

import (
	"encoding/json"
	"testing"
)

func TestCleanJSONKeepsTheValue(t *testing.T) {
	const text = "é\x7f\u202e\U000e0041"
	clean := CleanJSON([]byte(`"` + text + `"`))
	var back string
	if err := json.Unmarshal(clean, &back); err != nil || back != text || string(clean) != `"é\u007f\u202e\udb40\udc41"` {
		t.Errorf("%s: %v", clean, err)
	}
}
