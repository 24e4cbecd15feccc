package importer

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lowcache/mcp-box/launcher/internal/tools/clients"
)

const token = "ghp_0a1B2c3D4e5F6g7H8i9J"

func TestKnownServersGetStandInsWhereTheyWork(t *testing.T) {
	home := newHome(t)
	const gitlab, github = "npx @zereight/mcp-gitlab", "docker run -i -e GITHUB_PERSONAL_ACCESS_TOKEN -e GITHUB_HOST ghcr.io/github/github-mcp-server"
	for _, c := range []struct {
		line
		want string
	}{
		{line{command: "npx figma-developer-mcp --figma-api-key=" + token}, "[ARG_FIGMA_API_KEY=api.figma.com,header=X-Figma-Token]"},
		{line{command: "npx @upstash/context7-mcp --api-key " + token}, "[ARG_API_KEY=context7.com]"},
		{line{command: "npx @upstash/context7-mcp"}, "[] []"},
		{line{command: "npx @modelcontextprotocol/server-google-maps", env: env{"GOOGLE_MAPS_API_KEY": token}}, "=maps.googleapis.com,query=key]"},
		{line{client: "cursor", command: gitlab, env: env{"GITLAB_PERSONAL_ACCESS_TOKEN": "${env:T}"}}, "TOKEN=gitlab.com]"},
		{line{command: gitlab, env: env{"GITLAB_PERSONAL_ACCESS_TOKEN": token, "GITLAB_API_URL": "https://git.test:8443/api"}}, "TOKEN=git.test:8443]"},
		{line{command: gitlab, env: env{"GITLAB_PERSONAL_ACCESS_TOKEN": token, "GITLAB_API_URL": "http://localhost/api"}}, "TOKEN=localhost:80]"},
		{line{command: gitlab, env: env{"GITLAB_PERSONAL_ACCESS_TOKEN": token, "GITLAB_API_URL": "http://git.test/api"}}, "not known to be an https address"},
		{line{command: gitlab, env: env{"GITLAB_PERSONAL_ACCESS_TOKEN": "short"}}, "under 6 letters"},
		{line{command: gitlab, env: env{"GITLAB_PERSONAL_ACCESS_TOKEN": token, "OTHER_TOKEN": token}}, "the same value"},
		{line{command: github, env: env{"GITHUB_PERSONAL_ACCESS_TOKEN": token, "GITHUB_HOST": "https://git.test"}}, "a host of your own"},
		{line{command: strings.Replace(github, "-e GITHUB_HOST", "", 1), env: env{"GITHUB_PERSONAL_ACCESS_TOKEN": token}}, "TOKEN=uploads.github.com]"},
		{line{command: "npx @sentry/mcp-server", env: env{"SENTRY_ACCESS_TOKEN": token}}, "not known by name"},
		{line{command: "npx tavily-mcp", env: env{"TAVILY_API_KEY": token}}, "it holds the real TAVILY_API_KEY"},
	} {
		s, err := c.convert(t, home)
		got := fmt.Sprint(s.Grants.SecretsFor, s.Notes, err)
		if !strings.Contains(got, c.want) || strings.HasSuffix(c.want, "]") == strings.Contains(got, "holds the real") {
			t.Errorf("%s %v: %s, want %s", c.command, c.env, got, c.want)
		}
	}
}

func TestMCPRemoteBecomesAURL(t *testing.T) {
	const noStandIn = "its URL's query has a secret that can have no stand-in; give the server that in a header"
	home := newHome(t)
	for _, c := range []struct {
		line
		want string
	}{
		{line{command: "npx -y mcp-remote@latest https://mcp.test/sse 3334 --transport sse-only --debug"}, "url:https://mcp.test/sse"},
		{line{command: "npx -p mcp-remote@latest mcp-remote --allow-http http://192.0.2.1:8/mcp --ignore-tool 'delete*'"}, "url:http://192.0.2.1:8/mcp --deny-tool delete*"},
		{line{command: "mcp-remote https://mcp.test/ --header 'Authorization: Bearer " + token + "' --header X-Team:tea"},
			"url:https://mcp.test/ --header Authorization: Bearer ${AUTHORIZATION} --header X-Team: tea secretsmap[AUTHORIZATION:" + token + "]"},
		{line{client: "cursor", command: "npx mcp-remote https://mcp.test/ --header 'Authorization:${AUTH}'", env: env{"AUTH": "Bearer " + token, "HTTPS_PROXY": "http://p"}},
			"url:https://mcp.test/ --header Authorization: Bearer ${AUTHORIZATION} secretsmap[AUTHORIZATION:" + token + "] keeps[HTTPS_PROXY]"},
		{line{client: "vscode", command: "npx mcp-remote https://mcp.test/ --header 'X-Key: ${input:key}'"},
			"url:https://mcp.test/ --secret REMOTE_X_KEY=env:REMOTE_X_KEY --header X-Key: ${REMOTE_X_KEY}"},
		{line{command: "npx mcp-remote https://mcp.test/ --header 'X-Key: ${KEY}'"}, "url:https://mcp.test/ --secret KEY=env:KEY --header X-Key: ${KEY}"},
		{line{command: "npx mcp-remote 'https://mcp.test/mcp?a=b%20c&apiKey=" + token + "'"}, "url:https://mcp.test/mcp?a=b%20c&apiKey=${API_KEY} secretsmap[API_KEY:" + token + "]"},
		{line{command: "npx mcp-remote https://mcp.test/s/" + token + "/mcp"}, "url:https://mcp.test/s/${REMOTE_URL_PATH}/mcp secretsmap[REMOTE_URL_PATH:" + token + "]"},
		{line{command: "npx mcp-remote http://mcp.test/ --header 'X-Key: " + token + "'"}, "a secret is never sent over plain HTTP, except to this machine; use an https URL"},
		{line{command: "npx mcp-remote 'https://mcp.test/?config=%7B%22key%22:%22" + token + "%22%7D'"}, noStandIn},
		{line{command: "npx mcp-remote 'https://mcp.test/?db=postgres://me:word@db'"}, noStandIn},
		{line{command: "npx mcp-remote 'https://mcp.test/?" + token + "'"}, noStandIn},
		{line{command: "npx mcp-remote 'https://mcp.test/?password=50%off-today'"}, noStandIn},
		{line{client: "codex", command: "npx mcp-remote https://mcp.test/ --header 'X-Team: ${KEY}'"},
			"it would have one of your variables sent to its host; if that is meant, use mcp-box add"},
		{line{command: "npx mcp-remote --debug"}, "it gives mcp-remote no URL"},
		{line{client: "cursor", command: "npx mcp-remote 'https://${env:HOST}/mcp'"}, "Cursor fills in its host, which a spec cannot do; write the URL out"},
	} {
		s, err := c.convert(t, home)
		got := summary(s, home)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.command, got, c.want)
		}
	}
}

func TestAClientsOwnRemoteEntriesNeedTheFlag(t *testing.T) {
	home := newHome(t)
	t.Setenv("MY_TOKEN", token)
	const withToken = "url:https://mcp.test/mcp --header Authorization: Bearer ${AUTHORIZATION} secretsmap[AUTHORIZATION:" + token + "]"
	for name, text := range map[string]string{
		"cursor":   `{"mcpServers": {"a": {"url": "https://mcp.test/mcp", "headers": {"Authorization": "Bearer ` + token + `"}}}}`,
		"gemini":   `{"mcpServers": {"a": {"httpUrl": "https://mcp.test/mcp", "headers": {"Authorization": "Bearer ` + token + `"}}}}`,
		"opencode": `{"mcp": {"a": {"type": "remote", "url": "https://mcp.test/mcp", "headers": {"Authorization": "Bearer ` + token + `"}}}}`,
		"codex":    "[mcp_servers.a]\nurl = 'https://mcp.test/mcp'\nbearer_token_env_var = 'MY_TOKEN'\n",
	} {
		client, _ := clients.Lookup(name)
		must(t, os.WriteFile(home+"/file", []byte(text), 0o600))
		entries, err := client.Read(home + "/file")
		must(t, err)
		if _, err := Convert(entries[0], Source{Client: client}); !strings.Contains(fmt.Sprint(err), "add --remote") {
			t.Errorf("%s without the flag: %v", name, err)
		}
		if s, err := Convert(entries[0], Source{Client: client, Remote: true}); err != nil || summary(s, home) != withToken {
			t.Errorf("%s: %s, %v", name, summary(s, home), err)
		}
	}
}
