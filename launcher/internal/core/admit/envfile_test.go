package admit

import (
	"errors"
	"strings"
	"testing"
)

func lookup(name string) (string, error) {
	if name != "SET" {
		return "", errors.New("this line has no =")
	}
	return "the caller's", nil
}

func TestEnvFile(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\n\n  # note\nexport\tB = two words  # note\nSET": "A=1 B=two words SET=the caller's",
		"A=pa$$w#rd=${HOME}\nB=\nexport=x":                    "A=pa$$w#rd=${HOME} B= export=x",
		`A="x\n\"y\" \t # z" # note`:                          "A=x\n\"y\" \\t # z",
		"A='one\\n\ntwo'\nB=2":                                "A=one\\n\ntwo B=2",
		"A='one\ntwo'\nhunter2 x":                             "3: a variable's name",
		"A=1\nhunter2":                                        "2: this line has no =",
		"\nA=\"hunter2":                                       "2: the quote is never closed",
		"A='x'hunter2":                                        "1: there is text after",
	} {
		values, err := parseEnvFile(text, lookup)
		var got []string
		for _, v := range values {
			got = append(got, v.Name+"="+v.Text)
		}
		if err == nil && strings.Join(got, " ") != want || err != nil && (!strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzEnvFile(f *testing.F) {
	f.Add("export A='x'\n# c\nB=\"\\n\" # d\nSET")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseEnvFile(text, lookup)
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		if values, err := parseEnvFile(`K="`+quoted+`"`, lookup); err != nil || len(values) != 1 || values[0].Text != text {
			t.Errorf("%q came back as %v: %v", text, values, err)
		}
	})
}
