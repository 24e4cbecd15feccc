package mask

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func randomBytes(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func randomText(seed byte, n int) string {
	return base64.RawURLEncoding.EncodeToString(randomBytes(seed, n))[:n]
}

func only(value string) *Masker {
	m := &Masker{}
	m.Add("K", value)
	return m
}

// shows returns the first n bytes in a row of secret that text has.
func shows(text, secret string, n int) string {
	for i := 0; i+n <= len(secret); i++ {
		if strings.Contains(text, secret[i:i+n]) {
			return secret[i : i+n]
		}
	}
	return ""
}

func TestATokenThatIsCutAnywhereStaysMasked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prefix := rapid.SampledFrom([]string{"", "ghp_", "sk-ant-api03-", "xoxb-"}).Draw(t, "prefix")
		random := randomText(rapid.Byte().Draw(t, "seed"), rapid.IntRange(16, 100).Draw(t, "length"))
		token := prefix + random
		start := rapid.IntRange(0, len(token)).Draw(t, "start")
		text := "a: " + token[start:rapid.IntRange(start, len(token)).Draw(t, "end")] + " [cut]"
		var streamed strings.Builder
		_ = only(token).Copy(&streamed, iotest.HalfReader(strings.NewReader(text)))
		for _, got := range []string{only(token).String(text), streamed.String()} {
			if shows(got, random, 16) != "" || !strings.HasPrefix(got, "a: ") || !strings.HasSuffix(got, " [cut]") {
				t.Fatalf("%q became %q", text, got)
			}
		}
	})
	m := only("ghp_Zk81mQp4Xv7LcT2nB9wRy5HdJ3sF6gAe0uKo")
	for _, text := range []string{"ghp_Zk81", "6gAe0uKo", "Xv7LcT2nB9wR"} {
		if got := m.String(text); got != "[masked:K]" {
			t.Errorf("%s became %s", text, got)
		}
	}
	if got := only("correct horse battery staple").String("correct horse battery st..."); got != "[masked:K]..." {
		t.Error(got)
	}
}

func serviceAccount() (document, key string) {
	key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: randomBytes(1, 1200)}))
	data, _ := json.MarshalIndent(map[string]string{
		"type": "service_account", "project_id": "my-project-123456", "private_key": key, "private_key_id": "5f1d7c0b9a3e4d2c",
		"client_email": "robot@my-project.iam.gserviceaccount.test", "auth_uri": "https://accounts.example.com/o/oauth2/auth",
		"token_uri": "https://oauth2.example.com/token", "token_type": "Bearer", "password": "swordfish",
	}, "", "  ")
	return string(data), key
}

func TestAShellsQuotingHidesNothing(t *testing.T) {
	document, key := serviceAccount()
	for value, secret := range map[string]string{
		document: key[30 : len(key)-30], key: key[30 : len(key)-30], `p@'s$"w0\r !d`: `p@'s$"w0\r !d`, "tab\there's(1)*`": "here",
	} {
		cmd := exec.Command("bash", "-c", `set | grep ^K=; declare -p K; printf '%q\n' "$K"; echo "${K@Q}" $K; set -x; : "$K"`)
		cmd.Env = []string{"K=" + value, "PATH=" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		if n := min(len(secret), 4); err != nil || shows(string(out), secret, n) == "" {
			t.Fatalf("%v: %s", err, out)
		}
		got := strings.Replace(only(value).String(string(out)), "tab here", "", 1) // as the unquoted echo respaced it
		if leak := shows(got, secret, min(len(secret), 4+len(secret)/200)); leak != "" {
			t.Errorf("%q shows in:\n%s", leak, got)
		}
	}
}

func TestOneFieldIsMaskedAndTheSettingsAroundItAreNot(t *testing.T) {
	document, key := serviceAccount()
	token := randomText(2, 32)
	for _, c := range []struct {
		value         string
		secret, plain []string
	}{
		{document, []string{strings.Split(key, "\n")[3], "5f1d7c0b9a3e4d2c", "swordfish"}, []string{
			`"type": "service_account",`, "my-project-123456", "robot@my-project.iam.gserviceaccount.test", "Bearer",
			"https://accounts.example.com/o/oauth2/auth", "https://oauth2.example.com/token", "-----BEGIN PRIVATE KEY-----",
		}},
		{`{"a":[{"tokens":["` + token + `"]}]}`, []string{token}, []string{"tokens"}},
		{"[default]\r\nregion = eu-west-1\r\nsecret_key = " + token, []string{token}, []string{"[default]", "region = eu-west-1"}},
		{"postgresql://app:p%40ss-w0rd@db7x9k2.example.com:5432/orders?sslmode=require", []string{"p%40ss-w0rd", "p@ss-w0rd"},
			[]string{"postgresql://", "app@db7x9k2.example.com:5432/orders?sslmode=require"}},
		{"https://hooks.example.com/services/" + token, []string{token}, []string{"https://hooks.example.com/services/"}},
		{"Server=localhost;Database=orders;Password=hunter2", []string{"hunter2"}, []string{"Server=localhost;Database=orders"}},
		{"Bearer " + token, []string{token}, []string{"Bearer xyz"}},
		{"sk-ant-api03-" + token, []string{token}, []string{"sk-ant-api03-..."}},
		{"postgresql://postgres:postgres@localhost:5432/app", nil, []string{"postgres", "postgresql://localhost"}},
		{"postgres", nil, []string{"postgresql"}},
		{"//packages.example.org/:_authToken=" + token, []string{token}, []string{"https://packages.example.org/"}},
		{"scott/Tiger7Claw@db:1521/xe", []string{"Tiger7Claw"}, nil},
		{"password123!", nil, []string{"password_hash"}},
		{"eyJhbGciOiJIUzI1NiJ9.e30." + token, []string{token}, []string{"eyJhbGciOiJIUzI1NiJ9.other"}},
		{`{"key":"default"}`, nil, []string{"export default"}},
		{"host=db user=app password=" + token, []string{token}, []string{"host=db user=app"}},
		{"# OLD=" + token + "\npassword_prod=sunshine\nf8Kq2LmZx9Tb4Rw7:", []string{token, "sunshine", "f8Kq2LmZx9Tb4Rw7"}, nil},
		{"-----BEGIN KEY-----\nZQAAAAAAAAABAAAA" + token, nil, []string{"R0lG" + strings.Repeat("A", 99) + "BAAAAODlh"}},
		{"change-me-in-production", nil, []string{"run-in-production", "change-me"}},
	} {
		m := only(c.value)
		for _, secret := range append(c.secret, c.value) {
			if got := m.String("<" + secret + ">"); got != "<[masked:K]>" {
				t.Errorf("%q became %q", secret, got)
			}
		}
		for _, plain := range c.plain {
			if got := m.String(plain); got != plain {
				t.Errorf("%q became %q", plain, got)
			}
		}
	}
}

func TestAStreamIsNotHeldUpByItsLastBytes(t *testing.T) {
	for _, text := range []string{"9f", "ready\n", `{"a":"b"}`} {
		if cut := only("ntn_0a9f31c07be45d286f").safeCut(text); cut != len(text) {
			t.Errorf("%q is cut at %d", text, cut)
		}
	}
}

func TestPasswordsInURLs(t *testing.T) {
	for text, want := range map[string]string{
		"psql postgresql://app:PASSWORD@localhost/db -c x@y":                   "psql postgresql://app:[masked]@localhost/db -c x@y",
		"redis://:pa$$/w#rd@host":                                              "redis://:[masked]@host",
		"x://a:12,p@ss@h/db?to=a@b.c":                                          "x://a:[masked]@h/db?to=a@b.c",
		"https://h:/?d=1&x=@good.example a://b:;rm${IFS}src;:@ a://;key=$(rm)": "",
		"https://" + randomText(3, 30) + "@example.com/r":                      "https://[masked]@example.com/r",
		"jdbc:mysql://h/db?user=a&password=b&max_tokens=5":                     "jdbc:mysql://h/db?user=a&password=[masked]&max_tokens=5",
		"sqlserver://h;Pwd=b;x=1":                                              "sqlserver://h;Pwd=[masked];x=1",
		"x://a:[masked:K]@h":                                                   "",
		"http://localhost:5173/@vite/client ssh://git@h:22":                    "",
	} {
		if got := passwords(text); got != cmp.Or(want, text) {
			t.Errorf("%s became %s", text, got)
		}
	}
	const fields = `{"a":"x://h:","u":"x:\/\/a:b@h","e":"x@y"}`
	if got := Passwords(Quote(Passwords(fields))); got != Quote(`{"a":"x://h:","u":"x://a:[masked]@h","e":"x@y"}`) {
		t.Errorf("as a call's arguments in a record: %s", got)
	}
	if got := Recorded("x://a:"+strings.Repeat("p", 40)+"@h", 20); got != "x://a:[masked]@h" {
		t.Error(got)
	}
}

func BenchmarkMask(b *testing.B) {
	document, _ := serviceAccount()
	for name, m := range map[string]*Masker{"token": only(randomText(4, 40)), "document": only(document)} {
		for _, size := range []int{1 << 20, 10 << 20} {
			text := randomText(5, size)
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					m.String(text)
				}
			})
		}
	}
}
