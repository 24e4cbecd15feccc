package importer

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// unfit says why a well-known package would install and then not work.
func unfit(name string) string {
	switch name {
	case "@smithery/cli", "supergateway", "dotenv-cli", "cross-env":
		return "starts or downloads another server; name that server instead"
	}
	return ""
}

// npx converts the words after npx or its kin. Under npm exec, options are
// npm's own until "--", even after the package.
func (c *conversion) npx(words []string, npmExec bool, depth int) error {
	var packages, operands []string
	for len(words) > 0 && (npmExec || len(operands) == 0) {
		word := words[0]
		words = words[1:]
		flag, value, joined := strings.Cut(word, "=")
		switch flag {
		case "--":
			operands, words = append(operands, words...), nil
		case "-y", "--yes", "-q", "--quiet", "-s", "--silent", "--prefer-offline", "--prefer-online", "--no-install", "--no", "--bun", "--ignore-scripts", "--offline", "--loglevel":
			if flag == "--loglevel" && !joined && len(words) > 0 {
				words = words[1:]
			}
		case "-p", "--package":
			if !joined && len(words) > 0 {
				value, words = words[0], words[1:]
			}
			packages = append(packages, value)
		case "--registry":
			if !joined && len(words) > 0 {
				value, words = words[0], words[1:]
			}
			if !isPublicRegistry(value, "npmjs") {
				return errors.New("it names a registry of its own; put that in your npm settings and drop the option")
			}
		default:
			if strings.HasPrefix(word, "-") {
				return fmt.Errorf("the package runner's option %s has no counterpart in a sandbox; drop it", optionName(flag))
			}
			operands = append(operands, word)
		}
	}
	operands = append(operands, words...)
	if len(operands) == 0 {
		return errors.New("it does not name one package to run")
	}
	pkg := append(packages, operands[0])[0]
	name, ok := packageName(pkg)
	if !ok && isPath(pkg) {
		return c.packageFolder(pkg, operands[1:])
	} else if !ok {
		return errors.New("its package comes from a URL or a git repository; only packages of a registry can be converted")
	}
	if why := unfit(name); why != "" {
		return fmt.Errorf("%s %s", name, why)
	}
	if slices.Contains(javaScriptRunners, name) {
		return c.javaScript(name, operands[1:], depth)
	}
	if len(packages) > 0 && operands[0] != path.Base(name) {
		c.Grants.Program = operands[0]
	}
	if len(packages) > 1 {
		c.Grants.With = packages[1:]
	}
	if name == "mcp-remote" {
		c.Grants.Program, c.Grants.With = "", nil
		return c.mcpRemote(operands[1:])
	}
	if err := c.choose("npm:" + pkg); err != nil {
		return err
	}
	return c.finish(operands[1:])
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
