package admit

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestALinkIsNotFollowedOutOfAWritableFolder(t *testing.T) {
	for _, grant := range []string{"secret=T=file:@/p/it/f", "env-file=@/p/it/f", "ca-file=@/p/it/f", "mount=@/p/it:/x", "secret=T=cmd:sh p/it/f"} {
		w := newWorld(t)
		w.make("private/f", "p/it -> ../private")
		if !strings.HasPrefix(grant, "ca-file") {
			w.admit(grant) // no sandbox can have made the link
		}
		w.ran = nil
		w.refuses("if you mean @/private", "workspace=@/p", grant)
		w.during(w.admit("workspace=@/p"), func() {})
		w.refuses("is a link in @/p, where a sandbox can write", grant)
		w.says(w.ran, "")
	}
}

func TestALinkThatStaysInItsFolderIsFollowed(t *testing.T) {
	w := newWorld(t)
	w.make("p/v2/f", "p/current -> v2", "p/.env.local", "p/.env -> @/p/.env.local", "here -> p")
	grants := []string{"workspace=@/here", "mount=@/p/current:/docs", "env-file=@/here/.env"}
	for range 2 {
		plan := w.admit(grants...)
		w.covers(plan, "hidden .env.local")
		w.says([]string{plan.Values()[0].Text}, "p/.env.local")
		w.during(plan, func() {})
	}
}

func TestALinkDoesNotLeadToWhatWasWithheld(t *testing.T) {
	for target, grant := range map[string]string{"key": "secret=T=file:@/p/it", ".": "mount=@/p/it:/x", ".git/hooks": "mount=@/p/it:/x:rw"} {
		w := newWorld(t)
		w.make("p/key", "p/.git/hooks/")
		w.during(w.admit("workspace=@/p", "hide=key"), func() { w.make("p/it -> " + target) })
		w.refuses("which was kept from that sandbox", grant, "allow-git-write")
	}
}

func TestInputsAreCoveredInAWritableMount(t *testing.T) {
	w := newWorld(t)
	w.make("p/keys/token", "p/.env", "p/get.sh", "p/data.json", "p/s.tar", "p/spec.yaml", "p/theirs")
	grants := []string{"secret=A=file:@/p/keys/token", "env-file=@/p/.env", "secret=B=cmd:sh p/get.sh | jq . p/data.json"}
	request := w.request(append(grants, "workspace=@/p")...)
	request.Inputs = []Input{{Archive, w.path("@/p/s.tar")}, {ProjectSpec, w.path("@/p/spec.yaml")}, {ProjectSpec, w.path("@/p/absent.lock")}}
	request.Neighbours = func() []Input { return []Input{{SecretFile, w.path("@/p/theirs")}} }
	plan, err := w.admitRequest(request)
	w.must(err)
	w.covers(plan, "pinned keys", "hidden keys/token", "hidden .env", "protected get.sh", "hidden data.json",
		"protected s.tar", "protected spec.yaml", "hidden theirs")

	request.Flags.Workspace += ":ro"
	request.Neighbours = func() []Input { return []Input{{SecretFile, w.path("@/p/theirs")}, {EnvFile, w.path("@/p/.env")}} }
	plan, err = w.admitRequest(request)
	w.must(err)
	w.covers(plan, "hidden theirs")
	w.covers(w.admit("secret=A=file:@/p/.env", "mount=@/p/.env:/env"))
	w.refuses("drop :rw", "secret=A=file:@/p/.env", "mount=@/p/.env:/env:rw")
	w.must(os.Link(w.path("@/p/get.sh"), w.path("@/p/other")))
	w.refuses("has another name", append(grants, "workspace=@/p")...)
}

func TestAFileThatChangedUnderAnotherSandboxIsRefusedUntilItIsTouched(t *testing.T) {
	for name, change := range map[string]func(w *world){
		"written":  func(w *world) { w.make("p/a/f=K=steered") },
		"replaced": func(w *world) { w.rename("p/b/f", "p/a/f") },
		"a link":   func(w *world) { w.make("p/a/f -> ../b/f") },
		"moved in": func(w *world) { w.rename("p/a", "p/old"); w.rename("p/b", "p/a") },
		"backdated": func(w *world) {
			w.make("p/a/f=K=steered")
			w.must(os.Chtimes(w.path("@/p/a/f"), time.Unix(1, 0), time.Unix(1, 0)))
		},
	} {
		for _, grant := range []string{"secret=T=file:@/p/a/f", "env-file=@/p/a/f", "secret=T=cmd:sh p/a/f"} {
			t.Run(name+" "+grant[:9], func(t *testing.T) {
				w := newWorld(t)
				w.make("p/a/f", "p/b/f")
				writer := w.admit("workspace=@/p")
				w.during(writer, func() { w.make("p/a/ordinary work") })
				w.admit(grant)
				w.during(writer, func() { change(w) })
				w.refuses("changed while the sandbox earlier could write to it", grant)
				w.touch("p/a/f")
				w.during(writer, func() {})
				w.admit(grant)
			})
		}
	}
}

func TestTheUsersEditOfAServersOwnSecretsIsAccepted(t *testing.T) {
	w := newWorld(t)
	w.make("p/.env")
	grants := []string{"workspace=@/p", "env-file=@/p/.env"}
	w.during(w.admit(grants...), func() { w.make("p/.env=K=edited") })
	w.says([]string{w.admit(grants...).Values()[0].Text}, "edited")
	w.during(w.admit(grants...), func() { w.make("p/new=K=saved"); w.rename("p/new", "p/.env") })
	w.says([]string{w.admit(grants...).Values()[0].Text}, "saved")

	other := w.request("env-file=@/p/.env")
	other.Server = "other"
	_, err := w.admitRequest(other)
	w.says([]string{fmt.Sprint(err)}, "changed while")
}

func TestAFileIsNotTrustedOnceItsCoverHasDropped(t *testing.T) {
	w := newWorld(t)
	w.make("p/.envrc", "p/token", "private")
	writer := w.admit("workspace=@/p", "hide=token")
	w.during(writer, func() { w.make("p/.envrc=edited in place, on the host") })
	w.admit("secret=T=cmd:. p/.envrc", "secret=U=file:@/p/token")
	w.during(writer, func() { w.make("p/new", "p/token -> ../private"); w.rename("p/new", "p/.envrc") })
	w.refuses("@/p/.envrc changed while", "secret=T=cmd:. p/.envrc")
	w.refuses("@/p/token is a link", "secret=U=file:@/p/token")
}

func TestAScriptThatBecameSomethingElseDoesNotRun(t *testing.T) {
	const grant = "secret=T=cmd:python3 p/get.py"
	for want, put := range map[string]func(w *world){
		"runs what is in the folder": func(w *world) { w.make("p/get.py/__main__.py") },
		"not a plain file":           func(w *world) { w.must(unix.Mkfifo(w.path("@/p/get.py"), 0o600)) },
		"can change @/p/get.py":      func(*world) {}, // it is absent, for now
	} {
		w := newWorld(t)
		w.make("p/get.py")
		w.admit(grant)
		w.record(w.admit("workspace=@/p"), Run{ID: "open", From: w.tick()})
		w.must(os.Remove(w.path("@/p/get.py")))
		put(w)
		w.refuses(want, grant)
	}
}

func TestACommandDoesNotRunWhileASandboxCanSwapItsScript(t *testing.T) {
	w := newWorld(t)
	w.make("p/get.sh")
	grant := "secret=T=cmd:sh p/get.sh"
	w.record(w.admit("workspace=@/p", grant), Run{ID: "covered", From: w.tick()})
	w.admit(grant)
	w.record(w.admit("workspace=@/p"), Run{ID: "open", From: w.tick()})
	w.refuses("the running sandbox open can change @/p/get.sh", grant)
}

func TestABareNameTakesNothingFromWhereASandboxCanWrite(t *testing.T) {
	w := newWorld(t)
	w.make("p/.env=CLOUD_KEY")
	w.says([]string{w.admit("env-file=@/p/.env").Values()[0].Text}, "the launcher's own")
	w.refuses("--secret CLOUD_KEY=env:CLOUD_KEY", "workspace=@/p", "env-file=@/p/.env")
	w.during(w.admit("workspace=@/p"), func() {})
	w.refuses("a sandbox can write in the file's folder", "env-file=@/p/.env")
}

func TestARoundedTimeIsTakenAtItsLatest(t *testing.T) {
	run := Run{From: time.Unix(101, 500), To: time.Unix(105, 500)}
	for changed, want := range map[time.Time]bool{time.Unix(100, 0): true, time.Unix(100, 1): false, time.Unix(99, 0): false, time.Unix(106, 0): false} {
		if run.includes(changed) != want {
			t.Errorf("%v: want %v", changed, want)
		}
	}
}

func TestRemovingALinkDoesNotUncoverANeighboursSecret(t *testing.T) {
	w := newWorld(t)
	w.make("p/real.env", "p/.env -> real.env")
	request := w.request("workspace=@/p")
	request.Neighbours = func() []Input { return []Input{{EnvFile, w.path("@/p/.env")}} }
	for range 3 {
		plan, err := w.admitRequest(request)
		w.must(err)
		w.covers(plan, "hidden real.env")
		w.during(plan, func() { _ = os.Remove(w.path("@/p/.env")) })
	}
}
