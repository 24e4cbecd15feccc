package session

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/tidwall/gjson"

	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/core/safetext"
)

// The gate knows which names it refused. The kernel refuses ports and writes, and tells only the
// server, so those are read from its words. They are only ever advice, and the user decides.

const (
	maxAdvised = 5        // hosts in one note
	maxScanned = 16 << 10 // bytes at each end of an answer
)

var (
	portPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(\[?::1\]?|[a-z0-9][a-z0-9.-]*)['")]*(?::|,? port[ =])(\d{1,5})\b`)
	})
	failurePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)conn\w*[ _]?refused|fetch failed|(could ?n.t|could not|cannot|can.t|failed to|` +
			`unable to) connect|connect(ion)? (\w+ )?(failed|error)|AggregateError`)
	})
	readOnlyPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)^.*(read-only file system|EROFS|is read-only|readonly database).*`)
	})
	pathPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`['"‘]([^'"’]+)['"’]|(?:^|: )(/.*?|[^\s:]+)(?: is read-only|: Read-only)|(/[^\s:'",]+)`)
	})
)

// explainCall implements filter.Explainer.
func (s *Session) explainCall(began time.Time, arguments, answer string) string {
	write := ""
	if text := complaint(answer); text != "" {
		s.notePorts(arguments, text)
		write = s.explainWrite(s.mask.String(text))
	}
	var lines []string
	if grants := s.wantedHosts(began); len(grants) > 0 {
		flags := make([]string, len(grants))
		for i, grant := range grants {
			grants[i] = withPort(grant, arguments)
			flags[i] = policy.HostFlag(grants[i])
		}
		lines = append(lines, fmt.Sprintf("mcp-box: the sandbox refused to connect to %s. %s",
			strings.Join(grants, ", "), s.howToGrant(strings.Join(flags, " "), "then try again")))
	}
	return strings.TrimSpace(strings.Join(append(lines, write), "\n"))
}

// complaint returns the text of an answer that may tell of a refusal. Most do not, and cost one look at their ends.
func complaint(answer string) string {
	ends := []string{answer}
	if len(answer) > 2*maxScanned {
		ends = []string{answer[:maxScanned], answer[len(answer)-maxScanned:]}
	}
	signs := []string{
		`"isError":true`, `"isError": true`, `"error"`, "efused", "EFUSED", "ead-only", "EROFS", " connect", "fetch failed",
	}
	if !slices.ContainsFunc(signs, func(sign string) bool {
		return strings.Contains(ends[0], sign) || len(ends) > 1 && strings.Contains(ends[1], sign)
	}) {
		return ""
	}
	var texts []string
	for _, text := range gjson.Get(answer, "[error.message,result.content.#.text].@flatten").Array() {
		cut := text.Str
		if len(cut) > 2*maxScanned {
			cut = cut[:maxScanned] + "\n" + cut[len(cut)-maxScanned:]
		}
		if len(texts) < maxAdvised {
			texts = append(texts, cut)
		}
	}
	return strings.Join(texts, "\n")
}

// explainCommand is for a plain command that failed. The gate warns of a port when it is noted.
func (s *Session) explainCommand(output string) {
	s.notePorts(strings.Join(s.config.Plan.Command(), " "), output)
	if note := s.explainWrite(s.mask.String(output)); note != "" {
		s.config.Label.Warnf("%s", strings.TrimPrefix(note, "mcp-box: "))
	}
}

// notePorts has the gate record the ports that a failure to connect names, or else its request, or the server's settings.
func (s *Session) notePorts(request, text string) {
	p := s.config.Plan.Policy()
	var failures []string
	for line := range strings.Lines(text) {
		if failurePattern().MatchString(line) {
			failures = append(failures, line)
		}
	}
	if len(failures) == 0 || p.Network.Value == policy.Bridge {
		return
	}
	settings := s.config.Plan.Command()
	for _, v := range s.config.Plan.Values() {
		if !v.Secret {
			settings = append(slices.Clip(settings), v.Text)
		}
	}
	for _, source := range []string{strings.Join(failures, ""), request, strings.Join(settings, " ")} {
		noted := 0
		for _, found := range portPattern().FindAllStringSubmatch(source, 100) {
			name, valid := policy.CanonicalName(found[1])
			if slices.Contains([]string{"127.0.0.1", "0.0.0.0", "::1"}, strings.Trim(found[1], "[]")) {
				name, valid = policy.Localhost, true
			}
			port, err := strconv.ParseUint(found[2], 10, 16)
			resolves := name == policy.Localhost || len(p.Ports(name)) > 0 && strings.Contains(source, "//"+found[1])
			if valid && resolves && err == nil && port > 0 && noted < maxAdvised {
				s.box.NoteFailure(name, uint16(port))
				noted++
			}
		}
		if noted > 0 {
			return
		}
	}
}

func (s *Session) wantedHosts(after time.Time) []string {
	grants := slices.DeleteFunc(s.box.Wanted(after), func(grant string) bool {
		return policy.Covers(s.config.Unneeded, grant)
	})
	return grants[:min(len(grants), maxAdvised)]
}

// withPort adds the port that a request gives a name, since a refused look-up tells of none.
func withPort(name, request string) string {
	_, rest, _ := strings.Cut(request, "//"+name+":")
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	if port, err := strconv.ParseUint(digits, 10, 16); err == nil && port > 0 {
		return policy.GrantFor(name, uint16(port))
	}
	return name
}

func (s *Session) howToGrant(flags, then string) string {
	if command := s.config.Spec.GrantCommand; command != "" {
		return fmt.Sprintf("To allow that, the user can run `%s %s`, %s.", command, flags, then)
	}
	return fmt.Sprintf("To allow that, the user can add `%s` to the mcp-box command, and restart the server.", flags)
}

// explainWrite looks in masked text for a path that could not be written, and that a grant would open.
func (s *Session) explainWrite(text string) string {
	p := s.config.Plan.Policy()
	for line := range strings.Lines(text) {
		if !readOnlyPattern().MatchString(line) {
			continue
		}
		for _, found := range pathPattern().FindAllStringSubmatch(line, maxAdvised) {
			file := s.insidePath(found[1] + found[2] + found[3])
			why, flags := writeGrant(p, file)
			if flags == "" {
				continue
			}
			if _, known := s.refusedWrites.LoadOrStore(flags, nil); !known {
				_ = s.journal.Record(audit.Denied, audit.Fields{
					"kind": "write", "path": safetext.Cut(file, 1<<10), "reason": why, "grant": flags,
				})
			}
			m, _ := p.MountAt(file) // whose path, unlike the file's, is not the server's own words
			return fmt.Sprintf("mcp-box: the sandbox refused a write to %s: %s. %s",
				m.Target, why, s.howToGrant(flags, "and restart the server"))
		}
	}
	return ""
}

// insidePath makes a path of the server's absolute, as its mounts have it.
func (s *Session) insidePath(file string) string {
	if !path.IsAbs(file) {
		return path.Join(cmp.Or(s.config.Plan.Dir(), s.config.Plan.Image().WorkingDir, "/"), file)
	}
	for _, link := range s.config.Plan.WorkspaceLinks() {
		if policy.Within(file, link) {
			return path.Join(policy.WorkspaceDir, file[len(link):])
		}
	}
	return path.Clean(file)
}

// writeGrant returns why a path is read-only and the flags that open it, if any would.
func writeGrant(p policy.Policy, file string) (why, flags string) {
	m, mounted := p.MountAt(file)
	inGit := slices.Contains(strings.Split(file, "/"), ".git") || m.Role == policy.RoleMount && m.From == policy.Default
	flag := func(words ...string) string { return shellquote.Join(words...) }
	switch {
	case !mounted || m.Writable:
		return "", ""
	case inGit && p.Protect.Value == policy.ProtectAll && (m.Role == policy.RoleProtected || m.From == policy.Default):
		return "git on the host runs what it finds there", "--allow-git-write"
	case m.Role == policy.RoleProtected:
		return "programs on the host run or read what they find there", flag("--mount", m.Source+":"+m.Target+":rw")
	case m.Role == policy.RoleProject && m.From != policy.Default:
		return "the project is read-only", "--project rw"
	case m.Role == policy.RoleWorkspace:
		return "the workspace is read-only", flag("--workspace", cmp.Or(m.Given, m.Source)+":rw")
	case m.Role.IsUsers():
		return "it is mounted read-only", flag("--mount", cmp.Or(m.Given, m.Source)+":"+m.Target+":rw")
	}
	return "", ""
}
