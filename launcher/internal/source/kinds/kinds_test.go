package kinds

import "testing"

func TestSources(t *testing.T) {
	for text, short := range map[string]string{
		"shell": "shell", "image:example.com:5000/a/b:v1": "b", "archive:/x/my app.tar.gz": "my app", "npm:@scope/pkg@^1.2": "pkg", "npm:pkg": "pkg",
		"pypi:My_Pkg[a,b]>=1,<2": "my-pkg", "pypi:git+https://x.test/a/b.git@v1": "b", "script:/x/weather/build/index.js": "weather", "script:/x/a b.py": "a b",
		"nix:nixpkgs#python3Packages.mcp": "mcp", "nix:github:owner/repo?dir=x": "repo",
	} {
		if s, err := Parse(text); err != nil || s.Describe().ShortName != short || s.String() != text {
			t.Errorf("%s: %+v, %v", text, s, err)
		}
	}
	for _, text := range []string{"", "guest", "alpine:3", "image:", "image:UPPER", "archive:", "npm:", "npm:--global", "npm:../x", "npm:user/repo", "npm:a@git+https://x.test/y", "npm:a@file:x", "npm:a@.", "npm:a.tgz", "npm:a.tar.gz", "dev", "pypi:", "script:", "nix:", "nix:--impure", "nix:#a"} {
		if s, err := Parse(text); err == nil {
			t.Errorf("%q was read as %+v", text, s)
		}
	}
}

func TestBases(t *testing.T) {
	for word, want := range map[string]string{
		"": "", "dev": "dev", "image:golang:1.26": "image:golang:1.26",
		"nix:nixpkgs#go, .#a,path:b?dir=c#d": "nix:nixpkgs#go,<.>#a,path:<b>?dir=c#d",
	} {
		if _, err := ParseBase(word); err != nil || MapBase(word, func(path string) string { return "<" + path + ">" }) != want {
			t.Errorf("%q is not read as %q: %v", word, want, err)
		}
	}
	for _, word := range []string{"guest", "shell", "golang:1.26", "npm:a", "nix:a,", "image:"} {
		if s, err := ParseBase(word); err == nil {
			t.Errorf("%q was read as %+v", word, s)
		}
	}
}
