package session

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// hints guesses missing grants from a dead server's text. They are only ever shown.
func hints(text string, deniedHosts []string, imageUser string) (found []string) {
	mentions := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(strings.ToLower(text), p) })
	}
	if len(deniedHosts) > 0 {
		found = append(found, "a host that it was denied: "+strings.Join(deniedHosts, " "))
	} else if mentions("network is unreachable", "enetunreach", "econnrefused", "connection refused") {
		found = append(found, "a host, by name: --allow-host HOST:PORT")
	}
	variable := regexp.MustCompile(`\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b`)
	missing := regexp.MustCompile(`(?i)not set|unset|must be set|required|missing|not defined|keyerror|please set`)
	for line := range strings.Lines(text) {
		name := variable.FindString(line)
		if name != "" && missing.MatchString(line) && !strings.HasPrefix(name, "ERR_") {
			found = append(found, fmt.Sprintf("a variable: --secret %s=file:PATH, or --env %[1]s=VALUE", name))
			break
		}
	}
	library := regexp.MustCompile(`([\w.+-]+\.so[\d.]*): cannot open shared object|version .(\w+_[\d.]+)' not found`)
	switch absent := library.FindStringSubmatch(text); {
	case absent != nil:
		found = append(found, "an image that has "+absent[1]+absent[2]+": --base image:REF, or --base nix:INSTALLABLE")
	case mentions("cannot find module", "cannot find package"):
		found = append(found, "a package: --with PACKAGE; for a script, npm install in its project, "+
			"or --mount TOP for the top of its monorepo")
	case mentions("syntaxerror"):
		found = append(found, "a later Python or Node: --base image:python:VERSION, or image:node:VERSION")
	case mentions("modulenotfounderror"):
		found = append(found, "a package: --with PACKAGE, or for a script, a line among its dependencies")
	case mentions("read-only file system", "erofs"):
		found = append(found, "a place to write: --state for its HOME, --workspace DIR, or --mount HOST:PATH:rw")
	case mentions("permission denied", "eacces") && imageUser != "":
		found = append(found, fmt.Sprintf("the user that its image was made for (%s): --user UID:GID", imageUser))
	case mentions("permission denied", "eacces"):
		found = append(found, "another user (--user UID:GID), or a place to run programs from (--state, "+
			"or a workspace)")
	case mentions("exec format error"):
		found = append(found, "an image for this machine's architecture")
	case mentions("no such file", "enoent", "does not exist", "not accessible", "cannot access"):
		found = append(found, "a folder of yours: --workspace DIR or --mount HOST:PATH")
	}
	return found
}
