package admit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// CheckStandIns refuses a stand-in or a header that could not work. A host that
// a spec no longer grants is only a note, so that taking one away stops no server.
func CheckStandIns(p policy.Policy) (notes []string, err error) {
	if err := p.CheckRemote(); err != nil {
		return nil, err
	}
	for _, s := range p.StandIns {
		if err := p.CheckHost(s); err != nil && s.From == policy.Flag {
			return nil, &policy.GrantError{From: s.From, Flag: "secret-for", Err: err}
		} else if err != nil {
			notes = append(notes, err.Error())
		}
	}
	if len(p.EnvFiles) > 0 {
		return notes, nil // whose names are known once they are read
	}
	var values []Value
	for _, v := range p.Variables {
		values = append(values, Value{Name: v.Name, Secret: v.Secret})
		if p.Remote.URL != "" && v.Secret && !slices.Contains(p.Needed(), v.Name) {
			notes = append(notes, fmt.Sprintf("the secret %s is sent nowhere; write ${%[1]s} in a --header, in single quotes", v.Name))
		}
	}
	return notes, checkNeeded(p, values)
}

// checkNeeded matters most for a misspelt name, which would leave the real value in the sandbox.
func checkNeeded(p policy.Policy, values []Value) error {
	for _, name := range p.Needed() {
		isStandIn := slices.ContainsFunc(p.StandIns, func(s policy.StandIn) bool { return s.Secret == name })
		if _, key, prefixed := strings.Cut(name, ":"); prefixed {
			return fmt.Errorf("${%.100s} is not a secret's name; write ${%.100s}, and give that with --secret", name, key)
		} else if !slices.ContainsFunc(values, func(v Value) bool { return v.Name == name && (v.Secret || !isStandIn) }) {
			return fmt.Errorf("there is no secret %.100s to send; check the name, or add --secret %.100[1]s=file:PATH", name)
		}
	}
	return nil
}

// withhold splits the user's values into those that the sandbox gets, and those that only the gate does.
func withhold(p policy.Policy, values []Value, command []string) (given, withheld []Value, err error) {
	for _, v := range values {
		if p.Withholds(v.Name) {
			withheld = append(withheld, v)
		} else {
			given = append(given, v)
		}
	}
	for _, s := range p.StandIns {
		for _, secret := range withheld {
			if secret.Name != s.Secret || mask.TooShort(secret.Text) {
				continue
			}
			holds := func(text string) bool { return strings.Contains(text, secret.Text) }
			if i := slices.IndexFunc(given, func(v Value) bool { return holds(v.Text) }); i >= 0 {
				return nil, nil, fmt.Errorf("the real value of %s is also in %s, which the sandbox would get; "+
					"drop that, or make it a secret with a --secret-for of its own", secret.Name, given[i].Name)
			} else if slices.ContainsFunc(command, holds) {
				return nil, nil, fmt.Errorf("the real value of %s is also in an argument; write ${mcp-box:%[1]s} there", secret.Name)
			}
		}
	}
	return given, withheld, nil
}

// mayHoldWithheld reports whether a file may have a value that the sandbox is not to get.
func mayHoldWithheld(p policy.Policy, in Input) bool {
	return in.Kind == EnvFile && len(p.StandIns) > 0 || slices.ContainsFunc(p.Variables, func(v policy.Variable) bool {
		return v.Kind == policy.FromFile && v.Ref == in.Path && p.Withholds(v.Name)
	})
}
