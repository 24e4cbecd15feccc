package nix_test

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// imageConfig returns the config of a docker-archive. Its SHA-256 is the image's ID.
func imageConfig(t *testing.T, archive string) string {
	t.Helper()
	files := map[string]string{}
	for r := tar.NewReader(strings.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		if strings.HasSuffix(header.Name, ".json") {
			files[header.Name] = string(mustRead(t, r))
		}
	}
	return files[decode[[]struct{ Config string }](t, files["manifest.json"])[0].Config]
}

func mustRead(t *testing.T, r io.Reader) []byte {
	t.Helper()
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

type storePaths struct{ Out, Drv string }

// packages maps the name of each of a flake's packages to its paths.
func packages(t *testing.T, flake, system string) map[string]storePaths {
	t.Helper()
	return decode[map[string]storePaths](t, must(t, onFlake("eval", "--json", flake+"#packages."+system,
		"--apply", "builtins.mapAttrs (_: p: { out = p.outPath; drv = p.drvPath; })")))
}

func TestEveryImageFileEvaluatesForBothSystems(t *testing.T) {
	flake := needFlake(t)
	files, _ := filepath.Glob("../../nix/images/*.nix")
	want := []string{"default", "mcp-box", "launcher-image"}
	for _, file := range files {
		want = append(want, strings.TrimSuffix(filepath.Base(file), ".nix")+"-image")
	}
	slices.Sort(want)

	amd64, arm64 := packages(t, flake, "x86_64-linux"), packages(t, flake, "aarch64-linux")
	if got := slices.Sorted(maps.Keys(amd64)); !slices.Equal(got, want) {
		t.Fatalf("the packages are %v, want %v", got, want)
	}
	for _, name := range want {
		if arm64[name].Out == "" || arm64[name] == amd64[name] {
			t.Errorf("%s has no derivation of its own for aarch64", name)
		}
	}
}

func TestTwoBuildsGiveOneImageID(t *testing.T) {
	image := build(t, onFlake("build", "--no-link", "--json", needFlake(t)+"#shell-image"))
	first := imageConfig(t, must(t, exec.Command(image.Outputs.Out)))

	// --check builds again, and fails if the result differs.
	var ours []string
	for drv := range strings.FieldsSeq(must(t, exec.Command("nix-store", "--query", "--requisites", image.DrvPath))) {
		if strings.Contains(drv, "mcp-box-shell") && strings.HasSuffix(drv, ".drv") {
			ours = append(ours, drv)
		}
	}
	if len(ours) < 3 {
		t.Fatalf("want the server, its layer and the script, got %v", ours)
	}
	must(t, exec.Command("nix-store", append([]string{"--realise"}, ours...)...))
	must(t, exec.Command("nix-store", append([]string{"--realise", "--check"}, ours...)...))

	again := exec.Command("sh", "-c", `umask 077 && exec "$0"`, image.Outputs.Out)
	again.Env = append(os.Environ(), "TZ=Asia/Tokyo", "LC_ALL=C.UTF-8", "TMPDIR="+t.TempDir())
	if second := imageConfig(t, must(t, again)); second != first {
		t.Errorf("the IDs are %x and %x", sha256.Sum256([]byte(first)), sha256.Sum256([]byte(second)))
	}
}

// flakeSource returns the flake's copy of the checkout.
func flakeSource(t *testing.T) string {
	t.Helper()
	return decode[struct{ Path string }](t, must(t, onFlake("flake", "metadata", "--json", needFlake(t)))).Path
}

func TestAnEditChangesOnlyWhatUsesIt(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(dir, os.DirFS(flakeSource(t))); err != nil {
		t.Fatal(err)
	}

	before := packages(t, "path:"+dir, "x86_64-linux")
	for _, edit := range []struct{ file, text, want string }{
		{"README.md", "", ""},
		{"servers/shell/added_test.go", "package main", ""},
		{"launcher/internal/core/policy/added.go", "package policy", "launcher-image"},
		{"launcher/internal/core/wire/added.go", "package wire", "guest-image launcher-image"},
		{"servers/sqlite/added.go", "package main", "sqlite-image"},
		{"nix/images/added.nix", `{ pkgs }: { package = pkgs.jq; }`, "added-image"},
	} {
		if err := os.WriteFile(filepath.Join(dir, edit.file), []byte(edit.text), 0o644); err != nil {
			t.Fatal(err)
		}
		after := packages(t, "path:"+dir, "x86_64-linux")
		var changed []string
		for name, paths := range after {
			if strings.HasSuffix(name, "-image") && paths.Out != before[name].Out {
				changed = append(changed, name)
			}
		}
		slices.Sort(changed)
		if got := strings.Join(changed, " "); got != edit.want {
			t.Errorf("writing %s changed %q, want %q", edit.file, got, edit.want)
		}
		// The vendor tree is made from every Go file, though its output stays as it is.
		if strings.HasSuffix(edit.file, ".go") && after["fetch-image"].Drv == before["fetch-image"].Drv {
			t.Errorf("writing %s left a derivation as it was, which nixpkgs would not", edit.file)
		}
		before = after
	}
}

func serverImage(definition string) *exec.Cmd {
	return onExpr(`((import (root + "/flake.nix")).outputs { self = null; inherit nixpkgs; }).lib.mkServerImage { inherit pkgs; `+definition+` }`,
		"build", "--no-link", "--json")
}

func TestMkServerImage(t *testing.T) {
	needFlake(t)
	archive := build(t, serverImage(`package = pkgs.jq; args = [ "-c" ]; env.MODE = "a b"; memory = "64m";
		packages = [ pkgs.ripgrep ]; utilities = [ "rg" ];`)).Outputs.Out
	config := decode[struct {
		Config struct {
			Entrypoint, Env []string
			Labels          map[string]string
		}
	}](t, imageConfig(t, readFile(t, archive))).Config

	if e := config.Entrypoint; len(e) != 2 || !strings.HasSuffix(e[0], "/bin/jq") || e[1] != "-c" {
		t.Errorf("the entrypoint is %q", e)
	}
	want := []string{"LANG=C.UTF-8", "MODE=a b", "PATH=/bin", "SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt",
		"TZDIR=/usr/share/zoneinfo"}
	if !slices.Equal(config.Env, want) {
		t.Errorf("the environment is %q, want %q", config.Env, want)
	}
	if config.Labels[labelPrefix+"memory"] != "64m" || config.Labels["org.opencontainers.image.title"] != "mcp-box-jq" {
		t.Errorf("the labels are %v", config.Labels)
	}
}

func TestBadDefinitions(t *testing.T) {
	needFlake(t)
	for definition, want := range map[string]string{
		`name = "x";`:                                 "needs `package`",
		`package = pkgs.jq; name = "Two words";`:      "`name` must be",
		`package = pkgs.jq; networks = "public";`:     "unknown key `networks`",
		`package = pkgs.jq; readOnlyRoot = false;`:    "floor",
		`package = pkgs.jq; links."a b" = "/x";`:      "absolute paths",
		`package = pkgs.jq; env.PORT = 80;`:           "must be strings",
		`package = pkgs.jq; utilities = [ "a; b" ];`:  "list of program names",
		`package = pkgs.jq; utilities = [ "nmake" ];`: "nothing in `packages` has it",
	} {
		t.Run(definition, func(t *testing.T) {
			// A failed build is followed by errors for what depends on it.
			if _, err := run(serverImage(definition)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want an error with %q, got %v", want, err)
			}
		})
	}
}

func TestANixServerHasTheImageOfThePackageOption(t *testing.T) {
	flake := needFlake(t)
	archive := build(t, serverImage(`package = pkgs.jq;`)).Outputs.Out
	want := decode[struct{ Config any }](t, imageConfig(t, readFile(t, archive))).Config

	described := must(t, onExpr(`{ inherit (pkgs.jq) name; pname = "jq"; version = pkgs.jq.version or null;
		meta = builtins.intersectAttrs { description = 0; mainProgram = 0; } pkgs.jq.meta or { }; bin = "${pkgs.lib.getBin pkgs.jq}"; }`, "eval", "--json"))
	stream := onExpr(`import (root + "/nix/from-store.nix")`, "build", "--no-link", "--json")
	stream.Env = append(stream.Env, fmt.Sprintf(`MCP_BOX_REQUEST={"flake":%q,"nixpkgs":%q,"packages":[%s],"base":false,"program":""}`,
		flake, os.Getenv("MCP_BOX_NIXPKGS"), described))
	got := decode[struct{ Config any }](t, imageConfig(t, must(t, exec.Command(build(t, stream).Outputs.Out)))).Config
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
