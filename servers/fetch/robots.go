package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// maxRobots is how much of a robots.txt is read; RFC 9309 asks for 500 KiB.
const maxRobots = 512 << 10

const robotsHint = "the user can still get the page with the fetch prompt, or start the server with --ignore-robots-txt"

// checkRobots returns an error unless the site lets agent fetch u.
func (f *fetcher) checkRobots(ctx context.Context, u *url.URL, agent string) error {
	if u.Path == "/robots.txt" {
		return nil
	}
	robotsURL := &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: "/robots.txt"}
	rs, ok := f.robots.get(robotsURL.String())
	if !ok {
		text, err := f.readRobots(ctx, robotsURL, agent)
		if err != nil {
			return err // not cached, so the next call tries again
		}
		rs = parseRobots(text, agent)
		f.robots.put(robotsURL.String(), rs, len(text)+32*len(rs))
	}
	if r := rs.match(u.RequestURI()); !r.allow {
		return fmt.Errorf("%s forbids robots to fetch this page (Disallow: %.200s); %s", robotsURL.Redacted(), r.pattern, robotsHint)
	}
	return nil
}

// readRobots returns "" if the site has no robots.txt.
func (f *fetcher) readRobots(ctx context.Context, u *url.URL, agent string) (string, error) {
	resp, err := f.newVisit(agent, anyURL).get(ctx, u)
	if r, ok := errors.AsType[refusal](err); ok && r.Error() == err.Error() {
		return "", r // about the site itself, not a redirect: the page would fail alike
	} else if err != nil {
		return "", fmt.Errorf("reading %s first: %w", u.Redacted(), err)
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code >= 500:
		return "", fmt.Errorf("%s has status code %d, so robots are taken to be unwelcome; %s", u.Redacted(), code, robotsHint)
	case code >= 300:
		return "", nil
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxRobots))
	if err != nil {
		return "", fmt.Errorf("reading %s first: %w", u.Redacted(), err)
	}
	text, _ := decode(body, "", false)
	if len(body) == maxRobots { // half a rule could allow too much
		text = text[:max(strings.LastIndexAny(text, "\r\n"), 0)]
	}
	return text, nil
}

type rule struct {
	pattern string // canonical; * is any text and a final $ the end
	allow   bool
}

// rules are the lines of a robots.txt that apply to one agent.
type rules []rule

// parseRobots follows RFC 9309: the groups that name agent's product apply,
// or else those for "*", and a line that makes no sense is skipped.
func parseRobots(text, agent string) rules {
	var own, general rules
	var named, inOwn, inGeneral, inRules bool
	agent = product(agent)
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		key, value, _ := strings.Cut(line, ":")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch key {
		case "user-agent":
			if inRules {
				inOwn, inGeneral, inRules = false, false, false
			}
			if name := product(value); name == "*" {
				inGeneral = true
			} else if name == agent {
				inOwn, named = true, true
			}
		case "allow", "disallow":
			inRules = true
			if value == "" {
				continue
			}
			r := rule{canonical(value), key == "allow"}
			if inOwn {
				own = append(own, r)
			}
			if inGeneral {
				general = append(general, r)
			}
		}
	}
	if named {
		return own
	}
	return general
}

// product returns the name in an agent string such as "Name/1.0 (details)".
func product(agent string) string {
	if i := strings.IndexAny(agent, "/ \t("); i >= 0 {
		agent = agent[:i]
	}
	return strings.ToLower(agent)
}

// match returns the rule that decides a path and query: the longest that
// matches, and of two equally long the one that allows.
func (rs rules) match(target string) rule {
	target = canonical(target)
	best := rule{allow: true}
	for _, r := range rs {
		longer := len(r.pattern) - len(best.pattern)
		if (longer > 0 || longer == 0 && r.allow) && matches(r.pattern, target) {
			best = r
		}
	}
	return best
}

func matches(pattern, target string) bool {
	pattern, toEnd := strings.CutSuffix(pattern, "$")
	literal, pattern, more := strings.Cut(pattern, "*")
	target, ok := strings.CutPrefix(target, literal)
	for ok && more {
		if literal, pattern, more = strings.Cut(pattern, "*"); !more && toEnd {
			return strings.HasSuffix(target, literal)
		}
		_, target, ok = strings.Cut(target, literal)
	}
	return ok && (!toEnd || target == "")
}

// canonical gives every spelling of a path one form: an escape is undone,
// unless it stands for a character with a meaning of its own.
func canonical(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
				if strings.IndexByte("/?#&=+*$%", c) >= 0 {
					fmt.Fprintf(&b, "%%%02X", c)
					continue
				}
			}
		}
		b.WriteByte(c)
	}
	return b.String()
}
