package kinds

import "testing"

func TestSources(t *testing.T) {
	for text, short := range map[string]string{
		"shell": "shell", "image:example.com:5000/a/b:v1": "b", "archive:/x/my app.tar.gz": "my app", "npm:@scope/pkg@^1.2": "pkg", "npm:pkg": "pkg",
	} {
		if s, err := Parse(text); err != nil || s.Describe().ShortName != short || s.String() != text {
			t.Errorf("%s: %+v, %v", text, s, err)
		}
	}
	for _, text := range []string{"", "guest", "alpine:3", "image:", "image:UPPER", "archive:", "npm:", "npm:--global", "npm:../x", "npm:user/repo", "npm:a@git+https://x.test/y", "npm:a@file:x", "npm:a@.", "npm:a.tgz"} {
		if s, err := Parse(text); err == nil {
			t.Errorf("%q was read as %+v", text, s)
		}
	}
}
