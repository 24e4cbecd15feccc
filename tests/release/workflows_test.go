package release_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
)

type step struct {
	ID, Uses, Run string
}

type job struct {
	Uses        string
	Needs       any // a name, or a list of them
	Permissions map[string]string
	Steps       []step
}

// A githubFile is a workflow, which has jobs, or an action, which has steps.
type githubFile struct {
	Jobs map[string]job
	Runs struct{ Steps []step }
}

func readGitHubFile(t *testing.T, name string) (file githubFile) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../.github", name))
	noError(t, err)
	noError(t, yaml.Unmarshal(data, &file))
	return file
}

func (f githubFile) waitsFor(name, other string) bool {
	needs, isList := f.Jobs[name].Needs.([]any)
	if !isList {
		needs = []any{f.Jobs[name].Needs}
	}
	return slices.ContainsFunc(needs, func(need any) bool {
		needed, ok := need.(string)
		return ok && (needed == other || f.waitsFor(needed, other))
	})
}

func (f githubFile) steps() []step {
	all := f.Runs.Steps
	for _, j := range f.Jobs {
		all = append(all, j.Steps...)
	}
	return all
}

func TestNothingIsPublishedBeforeEveryTestPasses(t *testing.T) {
	ci := readGitHubFile(t, "workflows/ci.yml").steps()
	for _, command := range []string{".ci/run", "make test-platforms", "nix flake check"} {
		if !slices.ContainsFunc(ci, func(s step) bool { return strings.HasPrefix(s.Run, command) }) {
			t.Errorf("ci.yml does not run %s", command)
		}
	}
	release := readGitHubFile(t, "workflows/release.yml")
	if uses := release.Jobs["ci"].Uses; uses != "./.github/workflows/ci.yml" {
		t.Errorf("the release's job ci uses %q", uses)
	}
	for name, j := range release.Jobs {
		if len(j.Permissions) > 0 && !release.waitsFor(name, "ci") {
			t.Errorf("%s has permissions of its own, and does not wait for ci", name)
		}
	}
}

func TestWorkflowsUseActionsThatRunOnNode24(t *testing.T) {
	// Before adding one, read its action.yml at that tag: it must use node24, or be made of steps that do.
	checked := []string{
		"./.github/actions/set-up",
		"actions/attest-build-provenance@v4",
		"actions/checkout@v7",
		"actions/download-artifact@v8",
		"actions/setup-go@v7",
		"actions/upload-artifact@v7",
		"cachix/install-nix-action@v31",
		"mamba-org/setup-micromamba@v3",
	}
	for _, name := range []string{"workflows/ci.yml", "workflows/release.yml", "actions/set-up/action.yml"} {
		for _, s := range readGitHubFile(t, name).steps() {
			if s.Uses != "" && !slices.Contains(checked, s.Uses) {
				t.Errorf("%s uses %s, which has not been checked", name, s.Uses)
			}
			if strings.HasPrefix(s.Uses, "actions/setup-go") && strings.HasPrefix(name, "workflows/") {
				t.Errorf("%s chooses a Go of its own; use ./.github/actions/set-up", name)
			}
		}
	}
}

func TestWorkflowsInstallTheGoOfGoMod(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the workflows run on Linux")
	}
	steps := readGitHubFile(t, "actions/set-up/action.yml").steps()
	find := exec.Command("bash", "-ec", steps[slices.IndexFunc(steps, func(s step) bool { return s.ID == "go" })].Run)
	outputs := filepath.Join(t.TempDir(), "outputs")
	find.Dir, find.Env = "../..", append(os.Environ(), "GITHUB_OUTPUT="+outputs)
	output(t, find)

	version := output(t, exec.Command("go", "list", "-m", "-f", "{{.GoVersion}}"))
	want := "version=" + regexp.MustCompile(`^\d+\.\d+`).FindString(version) + ".x"
	if got := output(t, exec.Command("cat", outputs)); got != want {
		t.Errorf("the step gave %q, want %q", got, want)
	}
}
