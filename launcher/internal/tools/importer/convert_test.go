package importer

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newHome makes a home folder with a few things in it, and the current one.
func newHome(t testing.TB) string {
	t.Helper()
	// A short path, because a socket is made in it.
	home, err := os.MkdirTemp("", "home")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	home, err = filepath.EvalSymlinks(home)
	must(t, err)
	t.Setenv("HOME", home)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "XDG_") || strings.HasPrefix(name, "DOCKER_") || strings.HasPrefix(name, "MCP_BOX_") {
			t.Setenv(name, "")
		}
	}
	for _, dir := range []string{"notes", "my café", "project/docs", ".ssh", "bin"} {
		must(t, os.MkdirAll(filepath.Join(home, dir), 0o755))
	}
	for _, file := range []string{"notes/key.json", "notes/vars.env", "project/s.js", "project/s.py", "project/docs/s.ts"} {
		must(t, os.WriteFile(filepath.Join(home, file), []byte("A=1\n"), 0o600))
	}
	must(t, os.WriteFile(home+"/project/.env", []byte("API_URL=http://localhost:8080\n"), 0o600))
	must(t, os.WriteFile(home+"/project/package.json", []byte(`{"scripts": {"mcp": "tsx docs/s.ts --x"}}`), 0o600))
	return home
}

// A line is an entry as a shell would spell it, with %H for the home folder.
type line struct {
	client, command string
	env             map[string]string
}

func (l line) convert(t *testing.T, home string) (Server, error) {
	t.Helper()
	words, err := shellquote.Split(strings.ReplaceAll(l.command, "%H", home))
	must(t, err)
	env := map[string]string{}
	for key, value := range l.env {
		env[key] = strings.ReplaceAll(value, "%H", home)
	}
	from := Source{Client: clients.Standard}
	if l.client != "" {
		from.Client, err = clients.Lookup(l.client)
		must(t, err)
		from.Project = home + "/project"
	}
	return Convert(clients.Existing{Name: "n", Command: words[0], Args: words[1:], Env: env}, from)
}

// summary spells a server as the arguments of mcp-box run, then what else it has.
func summary(s Server, home string) string {
	words := append([]string{s.Server}, s.Grants.Flags()...)
	if s.Exec {
		words = append(words, "--exec")
	}
	if len(s.Args) > 0 {
		words = append(append(words, "--"), s.Args...)
	}
	text := strings.Join(words, " ")
	if len(s.secrets) > 0 {
		text += fmt.Sprint(" secrets", s.secrets)
	}
	if len(s.KeepEnv) > 0 {
		text += fmt.Sprint(" keeps", s.KeepEnv)
	}
	if len(s.Hosts) > 0 {
		text += fmt.Sprint(" suggests", s.Hosts)
	}
	return strings.ReplaceAll(text, home, "%H")
}

const (
	filesystemPackage = "@modelcontextprotocol/server-filesystem"
	memoryPackage     = "@modelcontextprotocol/server-memory"
	memoryVariable    = "MEMORY_FILE_PATH"
)

type env = map[string]string

func TestConvert(t *testing.T) {
	home := newHome(t)
	for _, tc := range []struct {
		line
		want string
	}{
		{line{command: "npx -y @a/b@1.2.3 stdio -y"}, "npm:@a/b@1.2.3 -- stdio -y"},
		{line{command: "/opt/node/bin/npx --yes --quiet b@latest"}, "npm:b@latest"},
		{line{command: "bunx b"}, "npm:b"},
		{line{command: "pnpm dlx b --x"}, "npm:b -- --x"},
		{line{command: "npm exec b --yes -- --x"}, "npm:b -- --x"},
		{line{command: "cmd /c npx -y b"}, "npm:b"},
		{line{command: `'C:\Program Files\nodejs\npx.cmd' -y b`}, "npm:b"},
		{line{command: "'npx -y b'"}, "npm:b"},
		{line{command: "sh -c 'TOKEN=t npx b'"}, "npm:b secretsmap[TOKEN:t]"},
		{line{command: "env TOKEN='t u' npx b"}, "npm:b secretsmap[TOKEN:t u]"},
		{line{command: "npx --package=@a/b b"}, "npm:@a/b"},
		{line{command: "npx -p @a/b other x"}, "npm:@a/b --program other -- x"},
		{line{command: "npx b --max-tokens 4000 --auth-type oauth --no-auth x"}, "npm:b -- --max-tokens 4000 --auth-type oauth --no-auth x"},

		{line{command: "npx b %H/notes/ '~/my café'"}, "npm:b --mount %H/notes:%H/notes:rw --mount %H/my café:%H/my café:rw -- %H/notes %H/my café"},
		{line{command: "npx b --key=%H/notes/key.json"}, "npm:b --mount %H/notes/key.json:%H/notes/key.json -- --key=%H/notes/key.json"},
		{line{command: "npx b sqlite:///%H/notes/new.db"}, "npm:b --mount %H/notes:%H/notes:rw -- sqlite:///%H/notes/new.db"},
		{line{command: "npx b --dirs ~/notes,~/project"}, "npm:b --mount %H/notes:%H/notes:rw --mount %H/project:%H/project:rw -- --dirs %H/notes,%H/project"},
		{line{command: "npx b %H/bin"}, "npm:b --mount %H/bin:%H/bin -- %H/bin"},
		{line{command: "npx b /usr/share"}, "npm:b --mount /usr/share:/mnt/usr/share -- /mnt/usr/share"},
		{line{command: "npx b --endpoint /no/such"}, "npm:b -- --endpoint /no/such"},
		{line{client: "vscode", command: "npx b ${workspaceFolder}/docs docs"}, "npm:b --project ro --mount %H/project/docs:%H/project/docs:rw -- %H/project/docs docs"},
		{line{client: "cursor", command: "npx " + filesystemPackage + " docs"}, "npm:" + filesystemPackage + " --mount %H/project/docs:%H/project/docs:rw -- %H/project/docs"},

		{line{command: "npx b", env: env{"API_KEY": "1", "ODD": "hunter2", "LOG_LEVEL": "info", "PATH": "/bin", "HTTPS_PROXY": "http://p"}},
			"npm:b --env LOG_LEVEL=info secretsmap[API_KEY:1 ODD:hunter2] keeps[HTTPS_PROXY]"},
		{line{command: "npx b http://localhost:3000", env: env{"DB": "postgres://u:p@db.example/x", "URL": "https://api.example/v1"}},
			"npm:b --allow-host db.example:5432 --allow-host api.example --allow-host localhost:3000 --env URL=https://api.example/v1 -- http://localhost:3000 " +
				"secretsmap[DB:postgres://u:p@db.example/x] suggests[db.example:5432 api.example localhost:3000]"},
		{line{command: "npx b", env: env{"DB": "postgres://user:1234/x@db.example"}}, "npm:b secretsmap[DB:postgres://user:1234/x@db.example]"},
		{line{command: "npx b", env: env{"APP_CREDENTIALS": "~/notes/key.json", "SECRET": "/slash"}},
			"npm:b --mount %H/notes/key.json:%H/notes/key.json --env APP_CREDENTIALS=%H/notes/key.json secretsmap[SECRET:/slash]"},
		{line{client: "vscode", command: "npx b", env: env{"TOKEN": "${input:t}", "TEAM": "${env:T}"}}, "npm:b --project ro --env TEAM --secret TOKEN=env:TOKEN keeps[TEAM TOKEN]"},
		{line{command: "npx " + memoryPackage}, "npm:" + memoryPackage + " --state --env MEMORY_FILE_PATH=/home/sandbox/memory.jsonl"},
		{line{command: "npx " + memoryPackage, env: env{memoryVariable: "%H/notes/memory.json"}},
			"npm:" + memoryPackage + " --mount %H/notes:%H/notes:rw --env MEMORY_FILE_PATH=%H/notes/memory.json"},

		{line{command: "uvx --from 'b[x]==1.2' --with c prog a"}, "pypi:b[x]==1.2 --with c --program prog -- a"},
		{line{command: "uv tool run b@1.2"}, "pypi:b@1.2"},
		{line{command: "pipx run --spec b==1 prog"}, "pypi:b==1 --program prog"},
		{line{command: "python -m mcp_server_time"}, "pypi:mcp-server-time --program python3 -- -m mcp_server_time"},
		{line{command: "uv --directory %H/project run s.py"}, "script:%H/project/s.py"},
		{line{command: "uv run --with c %H/project/s.py x"}, "script:%H/project/s.py --with c -- x"},
		{line{command: "python3 -u %H/project/s.py"}, "script:%H/project/s.py"},
		{line{command: "node --no-warnings %H/project/s.js"}, "script:%H/project/s.js"},
		{line{command: "bun run %H/project/docs/s.ts"}, "script:%H/project/docs/s.ts"},
		{line{command: "npx tsx %H/project/docs/s.ts"}, "script:%H/project/docs/s.ts"},
		{line{command: "npm --prefix %H/project run mcp"}, "script:%H/project/docs/s.ts -- --x"},
		{line{client: "cursor", command: "node ${workspaceFolder}/s.js"}, "script:%H/project/s.js --project ro"},
		{line{client: "claude-code", command: "python s.py"}, "script:%H/project/s.py --project ro"},
		{line{command: "npx b", env: env{"DB_NAME": "orders", "MYSQL_USER": "root"}}, "npm:b --env DB_NAME=orders --env MYSQL_USER=root"},
		{line{client: "claude-code", command: "node -r dotenv/config s.js"},
			"script:%H/project/s.js --project ro --allow-host localhost:8080 --env-file %H/project/.env suggests[localhost:8080]"},
		{line{command: "npx b ."}, "npm:b --project rw -- ${mcp-box:project}"},
		{line{command: "npx @playwright/mcp@latest"}, "npm:@playwright/mcp@latest --network public --base browser"},

		{line{command: "npx b --url http://127.0.0.1:8080"}, "npm:b --allow-host localhost:8080 -- --url http://127.0.0.1:8080 suggests[localhost:8080]"},
		{line{command: "npx b", env: env{"DB_HOST": "localhost", "DB_PORT": "3306"}},
			"npm:b --allow-host localhost:3306 --env DB_HOST=localhost --env DB_PORT=3306 suggests[localhost:3306]"},
		{line{command: "npx @upstash/context7-mcp --api-key k"},
			"npm:@upstash/context7-mcp --allow-host context7.com -- --api-key ${mcp-box:ARG_API_KEY} secretsmap[ARG_API_KEY:k]"},
		{line{command: "npx b postgresql://u:p@localhost/db"},
			"npm:b --allow-host localhost:5432 -- ${mcp-box:ARG_URL} secretsmap[ARG_URL:postgresql://u:p@localhost/db] suggests[localhost:5432]"},
		{line{client: "vscode", command: "npx b ${input:dir}"}, "npm:b --project ro --env ARG_VALUE -- ${mcp-box:ARG_VALUE}"},

		{line{client: "vscode", command: "docker run -i -e K=${input:k} -v /data b"}, "image:b --env K"},
		{line{command: "docker run -i --rm -e TOKEN -eLOG_LEVEL=info --env=PASSWORD=p -e LANG ghcr.io/a/b:1 -v x", env: env{"TOKEN": "t", "UNUSED": "u"}},
			"image:ghcr.io/a/b:1 --env LANG --env LOG_LEVEL=info -- -v x secretsmap[PASSWORD:p TOKEN:t]"},
		{line{command: "podman container run -itv %H/notes:/data:ro,z -v %H/project:/workspace --network=none b /data"},
			"image:b --workspace %H/project --mount %H/notes:/data --network none -- /data"},
		{line{command: "docker run --mount type=bind,src=%H/notes,dst=/a --mount type=bind,source=%H/project,target=/b,readonly --env-file %H/notes/vars.env b"},
			"image:b --mount %H/notes:/a:rw --mount %H/project:/b --env-file %H/notes/vars.env"},
		{line{command: "docker run --name x -m 1g --cpus 1 -u 5:5 --security-opt no-new-privileges --net bridge --entrypoint /s b a"},
			"image:b --network bridge --memory 1g --cpus 1 --user 5:5 --exec -- /s a"},
	} {
		s, err := tc.convert(t, home)
		if got := summary(s, home); err != nil || got != tc.want {
			t.Errorf("%s\n got %s, %v\nwant %s", tc.command, got, err, tc.want)
		}
	}
}

func TestCredentialsInArgumentsBecomeSecrets(t *testing.T) {
	home := newHome(t)
	for _, command := range []string{
		"uvx b --token hunter2", "npx b --accessToken=hunter2", "npx b x postgres://u:hunter2@db/x", "npx b 'https://a.example/?apiKey=hunter2'",
		`npx b --config '{"token": "hunter2"}'`, "npx b -k sk-hunter2hunter2", "docker run b --password hunter2",
		"npx b -u root -p hunter2", "npx b --to 'ann:hunter2@tcp(localhost:3306)/db'",
	} {
		s, err := line{command: command}.convert(t, home)
		kept := fmt.Sprint(s.secrets)
		s.secrets = nil
		if shown := summary(s, home); err != nil || strings.Contains(shown, "hunter2") || !strings.Contains(shown, "${mcp-box:ARG_") || !strings.Contains(kept, "hunter2") {
			t.Errorf("%s: got %s with the secrets %s, %v", command, shown, kept, err)
		}
	}
}

func TestThisShellsSecretsBecomeNoHost(t *testing.T) {
	home := newHome(t)
	t.Setenv("MY_TOKEN", "hunter2")
	t.Setenv("MY_TEAM", "blue")
	variables := env{"A": "https://${MY_TOKEN}.a.example/", "B": "https://${MY_TEAM}.b.example/"}
	s, err := line{client: "claude-code", command: "npx b", env: variables}.convert(t, home)
	if got := fmt.Sprint(s.Grants.AllowHosts); err != nil || got != "[blue.b.example]" {
		t.Errorf("got the hosts %s, %v", got, err)
	}
}

func TestReasonsToLeaveAnEntry(t *testing.T) {
	home := newHome(t)
	socket, err := net.Listen("unix", home+"/notes/s")
	must(t, err)
	defer socket.Close()
	for _, tc := range []struct {
		line
		want string
	}{
		{line{command: "sh -c 'npx b hunter2 | tee log'"}, "shell script"},
		{line{command: "npx"}, "one package"},
		{line{command: "npx https://u:hunter2@git.example/b.git"}, "only packages of a registry"},
		{line{command: "npx user/repo"}, "only packages of a registry"},
		{line{command: "npx --call=hunter2 b"}, "--call"},
		{line{command: "npx b %H"}, "it is the home folder"},
		{line{command: "npx b ~/.ssh"}, "credential store"},
		{line{command: "npx b", env: env{"MCP_BOX_NETWORK": "hunter2"}}, "set by mcp-box"},
		{line{client: "claude-code", command: "npx b", env: env{"CLAUDE_PROJECT_DIR": "${NO:-/hunter2}"}}, "set for mcp-box itself"},
		{line{client: "claude-code", command: "docker run -e PATH b", env: env{"PATH": "${NO:-./bin}"}}, "set for mcp-box itself"},
		{line{client: "claude-code", command: "docker run -e DOCKER_HOST=${NO:-x} b"}, "set for mcp-box itself"},
		{line{command: "docker exec -i b"}, "docker run"},
		{line{command: "docker run -i"}, "no image"},
		{line{command: "docker run --privileged b"}, "--privileged cannot be kept"},
		{line{command: "docker run --cap-add=SYS_ADMIN b"}, "--cap-add"},
		{line{command: "docker run -p 80:80 b"}, "--publish"},
		{line{command: "docker run --security-opt seccomp=unconfined b"}, "--security-opt"},
		{line{command: "docker run -v %H/engine.sock:/e.sock b"}, "socket"},
		{line{command: "docker run -v %H/notes/s:/s b"}, "socket"},
		{line{command: "docker run -v data:/data b"}, "volume data"},
		{line{command: "docker run -v %H/notes:/proc b"}, "needs its own /proc"},
		{line{command: "docker run -u node b"}, "UID"},
	} {
		_, err := tc.convert(t, home)
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want a reason with %q and no credential", tc.command, err, tc.want)
		}
	}
}

// FuzzConvert checks that a credential's value goes only to its file, whatever
// the command line is.
func FuzzConvert(f *testing.F) {
	f.Add("npx -y b --x=. ~/notes")
	f.Add("docker run -it -e TOKEN -v /a:/b:ro --mount type=bind,src=.,dst=/a b c")
	f.Add("uv --directory ~/project run --with a s.py --token t")
	f.Add("cmd /c env A=1 npm exec -p b -- c")
	newHome(f)
	f.Fuzz(func(t *testing.T, command string) {
		const credential = "\x01hunter2\x01"
		words := strings.Split(command, " ")
		s, err := Convert(clients.Existing{Name: "n", Command: words[0], Args: words[1:], Env: env{"TOKEN": credential}}, Source{Client: clients.Standard})
		s.secrets = nil
		if shown := fmt.Sprint(s, err); strings.Contains(shown, credential) && !strings.Contains(command, credential) {
			t.Fatalf("the credential is in %s", shown)
		}
		if err == nil && !slices.Contains([]string{"npm", "pypi", "script", "image"}, strings.Split(s.Server, ":")[0]) {
			t.Fatalf("converted to %q", s.Server)
		}
	})
}
