package setup

import (
	"cmp"
	"fmt"
	"net/textproto"
	"reflect"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/config/catalog"
	"github.com/lowcache/mcp-box/launcher/internal/config/spec"
	"github.com/lowcache/mcp-box/launcher/internal/config/specedit"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/launch"
	"github.com/lowcache/mcp-box/launcher/internal/source/kinds"
	"github.com/lowcache/mcp-box/launcher/internal/state"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// A Change is what grant would do to one server.
type Change struct {
	Added, Removed []string // each a flag with its value
	// Exposed are the secrets whose real values the server would get from now on.
	Exposed []string
	// Live means that all of it reaches the sandboxes that are running.
	Live bool
	// Relock means that the lock no longer fits.
	Relock bool

	scope launch.Scope
	edit  *specedit.Edit
}

// PlanGrant adds grants to a spec's server or takes them away, and checks the result as a start would.
func PlanGrant(scope launch.Scope, name string, given policy.Grants, revoke bool) (c *Change, err error) {
	c = &Change{scope: scope}
	if c.edit, err = open(scope, name); err != nil {
		return nil, err
	}
	old, _ := scope.Spec.Server(name)
	given = given.MapPaths(func(_, path string) string { return state.Absolute(path) })
	given.Base = kinds.MapBase(given.Base, state.Absolute)
	if _, _, err := policy.Resolve(policy.Request{Flags: given}); err != nil && !revoke {
		return nil, ui.Usagef("%w", err)
	}
	next, err := merge(old, given, Portable(specedit.Entry{Grants: given}, scope.Spec.Path).Grants, revoke)
	if err != nil {
		return nil, ui.Usagef("%s %w; mcp-box list shows its grants", name, err)
	}
	if err := checkHeaders(old, given, next, revoke); err != nil {
		return nil, ui.Usagef("%w", err)
	}
	if revoke && next.EnvFiles == nil { // a secret that has gone needs no stand-in
		next.SecretsFor = slices.DeleteFunc(slices.Clone(next.SecretsFor), func(grant string) bool {
			s, _ := policy.ParseStandIn(grant) // the spec's parser has checked it
			return catalog.Sets(old.Grants, s.Secret) && !catalog.Sets(next, s.Secret)
		})
	} else if given.SecretsFor != nil && !revoke {
		if err := checkStandIns(old.Source.String(), next); err != nil {
			return nil, err
		}
	}
	if err := c.edit.SetGrants(name, next); err != nil {
		return nil, ui.Usagef("cannot change %s in %s: %w", name, scope.Spec.Path, err)
	}
	before, after := old.WrittenGrants.Lines(), next.Lines()
	c.Added, c.Removed = without(after, before), without(before, after)
	c.Exposed = exposed(old.Grants, next)
	c.Live = !slices.ContainsFunc(slices.Concat(c.Added, c.Removed), func(line string) bool {
		return !strings.HasPrefix(line, "--allow-host ") && line != "--network public" && line != "--network none"
	}) && next.Network != string(policy.Bridge) && old.Grants.Network != string(policy.Bridge)

	scope.Spec = &spec.File{Path: scope.Spec.Path, Servers: c.edit.Servers}
	_, staleLock := scope.Lookup(launch.Request{Server: name})
	c.Relock, scope.Lock = staleLock != nil, nil
	if !revoke && !c.Live { // a server whose folder has gone can still lose a grant, or gain a host
		_, err = scope.Target(launch.Request{Server: name})
	}
	return c, err
}

// checkHeaders refuses a change that would leave a token in the spec, or a ${KEY} without its secret.
func checkHeaders(old spec.Server, given, next policy.Grants, revoke bool) error {
	if !revoke {
		return checkNoKeyWrittenOut("", given.Headers)
	}
	for _, key := range policy.Keys(old.Source.Describe().URL + " " + strings.Join(next.Headers, " ")) {
		if catalog.Sets(old.Grants, key) && !catalog.Sets(next, key) && next.EnvFiles == nil {
			return fmt.Errorf("a header or the URL of %s has ${%s}; revoke that --header too, or remove the server", old.Name, key)
		}
	}
	return nil
}

func exposed(before, after policy.Grants) (names []string) {
	was, _, _ := policy.Resolve(policy.Request{Spec: before})
	now, _, _ := policy.Resolve(policy.Request{Spec: after})
	for _, s := range was.StandIns {
		stays := catalog.Sets(after, s.Secret) || !catalog.Sets(before, s.Secret) || after.EnvFiles != nil
		if stays && !now.Withholds(s.Secret) && !slices.Contains(names, s.Secret) {
			names = append(names, s.Secret)
		}
	}
	return names
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(append([]string{}, lines...), func(line string) bool { return slices.Contains(others, line) })
}

// merge returns the server's grants as they are to be written. given and toWrite are the same, but for their paths.
func merge(old spec.Server, given, toWrite policy.Grants, revoke bool) (policy.Grants, error) {
	next := old.WrittenGrants
	for field, value := range reflect.ValueOf(&next).Elem().Fields() {
		of := func(g policy.Grants) reflect.Value { return reflect.ValueOf(g).FieldByIndex(field.Index) }
		flag := field.Tag.Get("name")
		list, isList := value.Interface().([]string)
		switch {
		case of(given).IsZero():
		case isList:
			list, err := mergeList(flag, list, of(old.Grants).Interface().([]string), of(given).Interface().([]string),
				of(toWrite).Interface().([]string), revoke)
			if err != nil {
				return next, err
			}
			value.Set(reflect.ValueOf(list))
		case revoke && value.IsZero():
			return next, fmt.Errorf("has no --%s", flag)
		case revoke:
			value.SetZero()
		case !of(given).Equal(of(old.Grants)):
			value.Set(of(toWrite))
		}
	}
	return next, nil
}

func mergeList(flag string, written, absolute, given, toWrite []string, revoke bool) ([]string, error) {
	written, absolute = slices.Clone(written), slices.Clone(absolute)
	for n, item := range given {
		same := func(old string) bool {
			if flag == "secret-for" && revoke && !strings.Contains(item, ",") { // which means every place on that host
				old, _, _ = strings.Cut(old, ",")
			}
			return identity(flag, old) == identity(flag, item)
		}
		i := slices.IndexFunc(absolute, same)
		if i < 0 && revoke {
			return nil, fmt.Errorf("has no --%s %s", flag, identity(flag, item))
		} else if i >= 0 && !revoke && (absolute[i] == item || flag == "allow-host" && !strings.Contains(item, "=")) {
			continue
		}
		for ; i >= 0; i = slices.IndexFunc(absolute, same) {
			written, absolute = slices.Delete(written, i, i+1), slices.Delete(absolute, i, i+1)
		}
		if !revoke {
			written, absolute = append(written, toWrite[n]), append(absolute, item)
		}
	}
	return written, nil
}

// identity is what makes two items of a list the same grant, of which the later replaces the earlier.
func identity(flag, item string) string {
	switch flag {
	case "env", "secret":
		item, _, _ = strings.Cut(item, "=")
	case "header":
		if name, _, _ := strings.Cut(item, ":"); name != "" {
			return textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name))
		}
	case "secret-for":
		if s, err := policy.ParseStandIn(item); err == nil {
			s.Port = cmp.Or(s.Port, 443)
			return s.String()
		}
	case "mount":
		if m, err := policy.ParseMount(item); err == nil {
			return m.Target
		}
	case "allow-host":
		if h, err := policy.ParseHost(item, policy.Flag); err == nil {
			return h.Grant
		}
	}
	return item
}

// Apply writes the spec.
func (c *Change) Apply() error {
	_, err := c.edit.Save(c.scope.Machine)
	return err
}
