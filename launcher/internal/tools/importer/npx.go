package importer

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

const (
	filesystemPackage = "@modelcontextprotocol/server-filesystem"
	memoryPackage     = "@modelcontextprotocol/server-memory"
	memoryVariable    = "MEMORY_FILE_PATH"
)

// unfit says why a well-known package would install and then not work.
func unfit(name string) string {
	switch name {
	case "mcp-remote":
		return "bridges to a remote server and signs in through this machine's browser"
	case "@smithery/cli", "supergateway":
		return "starts or downloads another server; name that server instead"
	case "tsx", "ts-node", "node", "bun", "deno", "dotenv-cli", "cross-env":
		return "runs a program of this machine; put that program in an image"
	case "@playwright/mcp", "@modelcontextprotocol/server-puppeteer", "chrome-devtools-mcp":
		return "needs a browser, which the node image lacks; use an image that has one"
	}
	return ""
}

// npx converts the words after npx or its kin. Under npm exec, options are
// npm's own until "--", even after the package.
func (c *conversion) npx(words []string, npmExec bool) error {
	var packages, operands []string
	for len(words) > 0 && (npmExec || len(operands) == 0) {
		word := words[0]
		words = words[1:]
		flag, value, joined := strings.Cut(word, "=")
		switch flag {
		case "--":
			operands, words = append(operands, words...), nil
		case "-y", "--yes", "-q", "--quiet", "-s", "--silent", "--prefer-offline", "--prefer-online", "--no-install", "--no", "--bun", "--ignore-scripts", "--loglevel":
			if flag == "--loglevel" && !joined && len(words) > 0 {
				words = words[1:]
			}
		case "-p", "--package":
			if !joined && len(words) > 0 {
				value, words = words[0], words[1:]
			}
			packages = append(packages, value)
		case "--registry":
			return errors.New("it names a registry of its own; put that in your npm settings and drop the option")
		default:
			if strings.HasPrefix(word, "-") {
				return fmt.Errorf("the package runner's option %s has no counterpart in a sandbox; drop it", optionName(flag))
			}
			operands = append(operands, word)
		}
	}
	operands = append(operands, words...)
	if len(operands) == 0 || len(packages) > 1 {
		return errors.New("it does not name one package to run")
	}
	pkg := append(packages, operands[0])[0]
	name, ok := packageName(pkg)
	if !ok {
		return errors.New("its package comes from a path, a URL or a git repository; only packages of a registry can be converted")
	}
	if why := unfit(name); why != "" {
		return fmt.Errorf("%s %s", name, why)
	}
	c.Server.Server = "npm:" + pkg
	if len(packages) == 1 && operands[0] != path.Base(name) {
		c.Exec, c.Args = true, []string{operands[0]}
	}

	if c.entry.Dir != "" {
		if err := c.bind(c.dir, policy.WorkspaceDir, true); err != nil {
			c.note("its working folder is not mounted: %v", err)
		}
	}
	err := c.arguments(operands[1:], func(arg string) (string, bool, error) {
		return c.share(arg, name == filesystemPackage)
	})
	if err != nil {
		return err
	}
	if name == filesystemPackage && len(operands) == 1 {
		c.note("it names no folder, so it sees none of those that the client offers; add mounts")
	}
	if name == memoryPackage && !isPath(c.expand(c.entry.Env[memoryVariable])) {
		// Its default is a file inside the package, which is read-only here.
		delete(c.entry.Env, memoryVariable)
		c.Grants.State = true
		c.Grants.Env = append(c.Grants.Env, memoryVariable+"="+policy.HomeDir+"/memory.jsonl")
		c.note("it starts with an empty memory: the old one, inside the package runner's cache, is not copied")
	}
	return c.npxEnvironment()
}

// packageName returns NAME from NAME or NAME@VERSION, if that is a registry's package.
func packageName(pkg string) (name string, ok bool) {
	name = pkg
	if i := strings.LastIndex(pkg, "@"); i > 0 {
		if name = pkg[:i]; strings.ContainsAny(pkg[i:], ":/") {
			return "", false
		}
	}
	parts := []string{name}
	if scope, rest, found := strings.Cut(name, "/"); found && strings.HasPrefix(scope, "@") {
		parts = []string{scope[1:], rest}
	}
	return name, !strings.HasSuffix(name, ".tgz") && !slices.ContainsFunc(parts, func(part string) bool {
		return !policy.MadeOf(part, "._-") || part[0] == '.' || part[0] == '-'
	})
}

func (c *conversion) npxEnvironment() error {
	if err := c.envFile(c.entry.EnvFile); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.entry.Env)) {
		value, upper := c.expand(c.entry.Env[key]), strings.ToUpper(key)
		switch {
		case upper == "NPM_CONFIG_REGISTRY":
			return fmt.Errorf("%s names a registry of its own; put that in your npm settings and drop the variable", key)
		case isProxy(key):
			c.keepForLauncher(key)
		case describesHost(upper):
			c.note("%s is dropped: it describes this machine, not the sandbox", key)
		case (key == "NODE_EXTRA_CA_CERTS" || key == "SSL_CERT_FILE") && isPath(value):
			file, err := c.existingPath(value, "its CA file")
			if err != nil {
				return err
			}
			c.Grants.CAFile = file
		default:
			if err := c.variable(key, value, true, true); err != nil {
				return err
			}
		}
	}
	for _, key := range c.entry.PassEnv {
		if _, set := c.entry.Env[key]; !set && !isProxy(key) && !describesHost(key) {
			c.passThrough(key)
		}
	}
	return nil
}

func describesHost(key string) bool {
	return slices.Contains([]string{"PATH", "HOME", "SHELL", "PWD", "TMPDIR", "TEMP", "TMP", "NODE_PATH", "APPDATA", "LOCALAPPDATA", "USERPROFILE", "SYSTEMROOT"}, key) ||
		strings.HasPrefix(key, "NVM_") || strings.HasPrefix(key, "XDG_") || strings.HasPrefix(key, "NPM_CONFIG_")
}
