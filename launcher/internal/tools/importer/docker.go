package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// shortOptions gives the long names of the letters of docker run.
func shortOptions() map[byte]string {
	return map[byte]string{
		'a': "--attach", 'd': "--detach", 'e': "--env", 'h': "--hostname", 'i': "--interactive", 'l': "--label",
		'm': "--memory", 'p': "--publish", 'P': "--publish-all", 'q': "--quiet", 't': "--tty", 'u': "--user",
		'v': "--volume", 'w': "--workdir",
	}
}

// docker converts the words after docker or podman. Every option is carried
// over, is one that the sandbox makes needless, or is a reason to stop.
func (c *conversion) docker(engine string, words []string) error {
	if len(words) > 0 && words[0] == "container" {
		words = words[1:]
	}
	if len(words) == 0 || words[0] != "run" {
		return fmt.Errorf("it does not start with %[1]s run, and no other use of %[1]s can be converted", engine)
	}
	variables := map[string]*string{} // nil takes the client's value
	for words = words[1:]; len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "-"; {
		word := words[0]
		if words = words[1:]; word == "--" {
			break
		}
		flag, value, joined := strings.Cut(word, "=")
		rest := ""
		if !strings.HasPrefix(word, "--") {
			flag, rest = cmp.Or(shortOptions()[word[1]], word[:2]), word[2:]
			value, joined = strings.TrimPrefix(rest, "="), rest != ""
		}
		switch flag {
		case "--interactive", "--tty", "--quiet", "--rm", "--init", "--read-only", "--no-healthcheck", "--replace", "--sig-proxy":
			if rest != "" && rest[0] != '=' { // as in -it
				words = append([]string{"-" + rest}, words...)
			}
			continue
		}
		if !joined && len(words) > 0 {
			value, words = words[0], words[1:]
		}
		if flag == "--env" {
			key, text, assigned := strings.Cut(value, "=")
			if variables[key] = nil; assigned {
				variables[key] = &text
			}
		} else if err := c.dockerOption(flag, value); err != nil {
			return err
		}
	}
	if len(words) == 0 {
		return errors.New("it names no image")
	}
	if err := c.choose("image:" + words[0]); err != nil {
		return err
	}
	err := c.arguments(words[1:], func(arg string) (string, bool, error) { return c.mountedAt(arg), false, nil })
	if err != nil {
		return err
	}
	return c.dockerEnvironment(variables)
}

func (c *conversion) dockerOption(flag, value string) error {
	g := &c.Grants
	switch flag {
	case "--name", "--pull", "--label", "--log-driver", "--log-opt", "--attach", "--cap-drop", "--hostname", "--stop-timeout", "--memory-swap":
	case "--add-host":
		if !strings.HasPrefix(value, "host.docker.internal") { // which is granted where a setting names it
			return errors.New("--add-host cannot be kept; drop it, import, then grant NAME=ADDRESS:PORT")
		}
	case "--workdir":
		c.note("--workdir is dropped: it starts in its project, or where its image says")
	case "--volume":
		return c.volume(value)
	case "--mount":
		return c.mount(value)
	case "--env-file":
		return c.envFile(value)
	case "--memory":
		g.Memory = value
	case "--cpus":
		g.CPUs = value
	case "--pids-limit":
		g.Pids = value
	case "--user":
		g.User = value
	case "--runtime":
		g.Runtime = value
	case "--entrypoint":
		if c.Exec, c.Args = true, []string{value}; value == "" {
			c.Args = nil
		}
	case "--network", "--net":
		switch value {
		case string(policy.None), string(policy.Bridge):
			g.Network = value
		case "default":
		case "host":
			c.note("--network host is dropped: it reaches only the ports of this machine that it is granted")
		default:
			return errors.New("--network joins a network of the engine's, which no sandbox may; drop it, import, then grant hosts in allow-hosts")
		}
	default:
		if !alreadySo(flag, value) {
			return fmt.Errorf("%s cannot be kept in a sandbox; drop it if the server works without", optionName(flag))
		}
	}
	return nil
}

// alreadySo reports whether an option asks for what every sandbox has.
func alreadySo(flag, value string) bool {
	switch flag {
	case "--security-opt":
		return slices.Contains([]string{"no-new-privileges", "no-new-privileges:true", "no-new-privileges=true"}, value)
	case "--tmpfs":
		target, _, _ := strings.Cut(value, ":")
		return target == "/tmp" || target == "/run"
	case "--platform":
		return value == "linux/"+runtime.GOARCH
	case "--userns":
		return value == "keep-id"
	}
	return false
}

func (c *conversion) volume(value string) error {
	parts := strings.Split(strings.ReplaceAll(value, projectMark, "\x00"), ":")
	for i := range parts {
		parts[i] = strings.ReplaceAll(parts[i], "\x00", projectMark)
	}
	if len(parts) == 1 && path.IsAbs(value) {
		c.note("its anonymous volume at %s is dropped; if it writes there, mount a folder", value)
		return nil
	} else if len(parts) == 2 && parts[0] == projectMark && parts[1] == projectMark {
		c.needProject("rw")
		return nil
	}
	if len(parts) < 2 || len(parts) > 3 || !path.IsAbs(parts[1]) {
		return errors.New("one of its -v options is not HOST:PATH, and only this machine's folders can be mounted")
	}
	readOnly := len(parts) == 3 && slices.Contains(strings.Split(parts[2], ","), "ro")
	return c.dockerBind(parts[0], parts[1], !readOnly, isPath(parts[0]))
}

func (c *conversion) mount(value string) error {
	var kind, source, target string
	writable := true
	for option := range strings.SplitSeq(value, ",") {
		switch key, text, _ := strings.Cut(option, "="); strings.ToLower(key) {
		case "type":
			kind = text
		case "source", "src":
			source = text
		case "target", "dst", "destination":
			target = text
		case "readonly", "ro":
			writable = text == "false" || text == "0"
		case "consistency", "bind-propagation", "bind-recursive", "relabel", "tmpfs-size":
		default:
			return fmt.Errorf("the option %s of --mount cannot be kept in a sandbox; drop it", optionName(key))
		}
	}
	if kind == "tmpfs" && alreadySo("--tmpfs", target) {
		return nil
	} else if source == "" || !path.IsAbs(target) {
		return errors.New("one of its --mount options lacks a source or a target, and only this machine's folders can be mounted")
	}
	return c.dockerBind(source, target, writable, kind == "bind")
}

func (c *conversion) dockerBind(source, target string, writable, onHost bool) error {
	if !onHost {
		return fmt.Errorf("it keeps data in the engine's volume %s, and a sandbox mounts only folders; copy the data to a folder and mount that", optionName(source))
	}
	if strings.HasSuffix(source, ".sock") {
		return fmt.Errorf("it mounts the socket %s, which would let it out of any sandbox", source)
	}
	source, err := c.neededPath(source, "its mount")
	if err != nil {
		return err
	}
	if c.shared() && target == c.Project && source == c.Project {
		c.needProject(map[bool]string{true: "rw", false: "ro"}[writable])
		return nil
	}
	return c.bind(source, path.Clean(target), writable)
}

// mountedAt keeps the project's path out of an argument in a spec that others share.
func (c *conversion) mountedAt(arg string) string {
	if c.shared() && c.Grants.Project != "" && policy.Within(arg, c.Project) {
		return c.inside(arg)
	}
	return arg
}

// dockerEnvironment converts the -e options. The entry's own variables reached
// the container only through those.
func (c *conversion) dockerEnvironment(variables map[string]*string) error {
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		value, inEntry := c.entry.Env[key]
		var err error
		switch {
		case variables[key] != nil:
			err = c.variable(key, *variables[key], false, false)
		case inEntry:
			err = c.variable(key, c.expand(value), true, false)
		case c.entry.EnvFile != "":
			err = errors.New("its variables come from the entry's envFile; name that file with --env-file instead")
		default:
			c.passThrough(key, isSecretName(key))
			c.note("%s still comes from the client's own environment", optionName(key))
		}
		if err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.entry.Env)) {
		switch value, passed := variables[key]; {
		case passed && value == nil:
		case isProxy(key):
			c.keepForLauncher(key)
		case key == "DOCKER_HOST" || key == "DOCKER_CONTEXT" || key == "CONTAINER_HOST":
			return fmt.Errorf("%s chooses an engine for this entry alone; drop it, and set it when you run import", key)
		default:
			c.note("%s is dropped: no -e option passed it to the server", optionName(key))
		}
	}
	return nil
}
