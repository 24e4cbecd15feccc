package mask

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func masker() *Masker {
	m := &Masker{}
	m.Add("SHORT", "true")
	m.Add("WORD", "object")
	m.Add("A", `tok/en"<é>`)
	m.Add("B", "0123456789abcdefgh")
	m.Add("PREFIX", "01234567")
	return m
}

func TestJSON(t *testing.T) {
	for raw, want := range map[string]string{
		`{ "a" : "x \u0041 true" }`:             `{ "a" : "x \u0041 true" }`,
		`["tok\/en\"\u003c\u00e9>!" , 1.0]`:     `["[masked:A]!" , 1.0]`,
		`"{\"K\":\"tok/en\\\"<é>\"}"`:           `"{\"K\":\"[masked:A]\"}"`,
		`{"0123456789abcdefgh":"01234567"}`:     `{"[masked:B]":"[masked:PREFIX]"}`,
		`{"object":"object", "type": "object"}`: `{"object":"[masked:WORD]", "type": "object"}`,
	} {
		if got := masker().JSON(raw, false); got != want {
			t.Errorf("%s: got %s, want %s", raw, got, want)
		}
	}
	if got := masker().JSON(`{"name":"get_object","description":"0123456789abcdefgh"}`, true); got != `{"name":"get_object","description":"[masked:B]"}` {
		t.Errorf("definitions: %s", got)
	}
}

func TestOtherForms(t *testing.T) {
	m := &Masker{}
	m.Add("K", "First-Line \nsecond-line\n}")
	m.Add("T", "AbCdEfGh")
	if got := m.String("First-Line, second-line } abcdefgh.test"); got != "[masked:K], [masked:K] } [masked:T].test" {
		t.Error(got)
	}
}

func TestCopyHoldsBackOnlyAPossibleStart(t *testing.T) {
	if cut := masker().safeCut("ready> 0123"); cut != len("ready> ") {
		t.Errorf("cut at %d", cut)
	}
}

func FuzzMask(f *testing.F) {
	for _, seed := range []string{"a 0123456789abcdefgh 01234567 0123", "001234567tok/en\"<é>objectobject", `"\`,
		`x://a:b\"@c?key=d\/&`, `{"a":["b=c;d=e\\nf"]}`, "objectob"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := masker()
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var streamed strings.Builder
			err := m.Copy(&streamed, r)
			// A byte at a time, a piece from the middle of a secret may lose its first bytes to the reader.
			// And a word is masked where a read ends, before the letters that would have made it part of another.
			clean := m.String(text) == text && !strings.Contains(bare(text), "object")
			if got := streamed.String(); err != nil || strings.Contains(got, "01234567") || clean && got != text {
				t.Errorf("streamed %q, whole %q: %v", got, m.String(text), err)
			}
		}
		m.JSON(text, false) // stray output is not JSON
		encoded, _ := json.Marshal([]string{text})
		twice, _ := json.Marshal(string(encoded))
		if !json.Valid([]byte(Passwords(string(encoded)))) || !json.Valid([]byte(Passwords(string(twice)))) {
			t.Errorf("without passwords, %s is no longer JSON", encoded)
		}
		own := &Masker{}
		own.Add("K", text)
		if got := own.String(text); !TooShort(text) && strings.Trim(got, `\"'`) != "[masked:K]" && utf8.ValidString(text) {
			t.Errorf("the secret %q became %q", text, got)
		}
		var decoded []string
		if err := json.Unmarshal([]byte(m.JSON(string(encoded), false)), &decoded); err != nil || strings.Contains(decoded[0], "01234567") {
			t.Errorf("%q became %q: %v", text, decoded, err)
		}
	})
}
