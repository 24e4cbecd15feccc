package pypi

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

const maxRequirement = 500

// A requirement is a package as the user named it.
type requirement struct {
	line       string // as uv takes it
	name       string // normalised; empty for a repository that is given alone
	repository string // its https URL, without a revision
}

const (
	namePattern    = `[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?`
	versionPattern = `[A-Za-z0-9][\w.*+!-]*`
	rangePattern   = `(?:===|[<>=!~]=|[<>]) *` + versionPattern
)

// parseRequirement reads the forms that uvx takes. A path, an archive or any other URL would not come from an index.
func parseRequirement(text string) (requirement, error) {
	form := regexp.MustCompile(`^(?:(` + namePattern + `) *(\[ *\w[\w.-]*(?: *, *\w[\w.-]*)* *\])? *)?` +
		`(?:@ *(` + versionPattern + `)|(` + rangePattern + `(?: *, *` + rangePattern + `)*)|(?:@ *)?(git\+.*))?$`)
	isArchive := regexp.MustCompile(`(?i)\.(whl|zip|tgz|tbz|txz|tar(\.\w+)?)$`)
	parts := form.FindStringSubmatch(text)
	if len(text) > maxRequirement || parts == nil || parts[1]+parts[5] == "" || isArchive.MatchString(parts[1]) {
		return requirement{}, fmt.Errorf("%q is not a Python package; write NAME, NAME@VERSION, "+
			"'NAME[EXTRA]>=VERSION' or git+https://HOST/PATH[@REVISION]", withoutPassword(text))
	}
	name, extras, version, ranges, git := parts[1], parts[2], parts[3], parts[4], parts[5]
	r := requirement{line: name + extras + ranges, name: normalise(name)}
	switch {
	case git != "" && name != "" && !strings.Contains(strings.TrimSuffix(text, git), "@"):
		return r, fmt.Errorf("%q lacks an @; write NAME@git+https://HOST/PATH", withoutPassword(text))
	case git != "":
		var err error
		r.repository, err = repositoryOf(git)
		r.line = strings.TrimPrefix(r.line+" @ "+git, " @ ")
		return r, err
	case version != "" && version != "latest":
		r.line += "==" + version
	}
	return r, nil
}

func repositoryOf(git string) (string, error) {
	form := regexp.MustCompile(`^git\+(https://[\w.-]+(?::\d+)?/[\w./~+-]+)(@\w[\w./+-]*)?` +
		`(#(?:subdirectory|egg)=[\w./-]+(&(?:subdirectory|egg)=[\w./-]+)?)?$`)
	parts := form.FindStringSubmatch(git)
	if parts == nil {
		return "", fmt.Errorf("%q is not git+https://HOST/PATH[@REVISION][#subdirectory=DIR]; "+
			"for a repository that needs a login, clone it and use script:PATH", withoutPassword(git))
	}
	_, err := url.Parse(parts[1])
	return parts[1], err
}

func withoutPassword(text string) string {
	return regexp.MustCompile(`//[^/]*@`).ReplaceAllString(text, "//...@")
}

// normalise gives the one spelling of a package's name.
func normalise(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) })
	return strings.Join(words, "-")
}
