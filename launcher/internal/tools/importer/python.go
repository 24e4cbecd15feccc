package importer

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func isPython(name string) bool { return regexp.MustCompile(`^(python[\d.]*w?|py)$`).MatchString(name) }

var uvOptions = flagsOf(`--from= --spec= --with= -w= --python= -p= --directory= --project= --env-file= --index= --default-index=
	--index-url= -i= --extra-index-url= --package= --extra= --group= --prerelease= --cache-dir= --refresh-package= --color=
	--link-mode= --refresh --isolated -q --quiet -n --no-cache --offline --native-tls --no-progress --frozen --locked --no-sync
	--no-dev --active --no-project --script -s --no-config --upgrade -U --managed-python --no-managed-python --all-extras -m --module`)

// readUVOptions takes those of uv's options that a sandbox has a counterpart for.
func (c *conversion) readUVOptions(words []string) (rest []string, from string, err error) {
	asModule := false
	rest, err = options(words, uvOptions, func(flag, value string) (err error) {
		switch flag {
		case "--from", "--spec":
			from = value
		case "--with", "-w":
			c.Grants.With = append(c.Grants.With, regexp.MustCompile(`[A-Za-z](?:[^,\[]|\[[^\]]*\]|,\s*[<>=!~])*`).FindAllString(value, -1)...)
			if strings.HasPrefix(value, "git+") || isPath(value) {
				return errors.New("it adds a package from a folder or a repository; put that among its project's dependencies")
			}
		case "--directory", "--project":
			c.dir, err = c.hostPath(value, "its project")
		case "--env-file":
			err = c.envFile(value)
		case "--index", "--default-index", "--index-url", "-i", "--extra-index-url":
			if !isPublicRegistry(value, "pypi") {
				return errors.New("it names an index of its own; put that in your uv settings and drop the option")
			}
		case "--python", "-p":
			c.note("it runs on the python base's version; for the one that it asks for, grant --base image:python:VERSION")
		case "--extra", "--group", "--all-extras":
			c.note("%s is dropped; add what it stands for with --with", flag)
		case "-m", "--module":
			asModule = true
		}
		return err
	})
	if asModule {
		rest = append([]string{"python", "-m"}, rest...)
	}
	if err == nil && len(rest) == 0 {
		err = errors.New("it names nothing to run")
	}
	return rest, from, err
}

// uv converts uv run and uv tool run.
func (c *conversion) uv(words []string) error {
	words, _, err := c.readUVOptions(words)
	switch {
	case err != nil:
		return err
	case len(words) > 1 && words[0] == "tool" && (words[1] == "run" || words[1] == "uvx"):
		return c.uvx(words[2:])
	case words[0] != "run":
		return errors.New("it does not start with uv run or uv tool run, and no other use of uv can be converted")
	}
	if words, _, err = c.readUVOptions(words[1:]); err != nil {
		return err
	}
	return c.inPythonProject(words)
}

// uvx converts the words after uvx, uv tool run or pipx run.
func (c *conversion) uvx(words []string) error {
	words, from, err := c.readUVOptions(words)
	if err != nil {
		return err
	}
	if isPath(from) {
		if c.dir, err = c.hostPath(from, "its project"); err != nil {
			return err
		}
		return c.inPythonProject(words)
	}
	if from != "" {
		c.Grants.Program = strings.TrimSuffix(words[0], ".exe")
	}
	requirement := strings.TrimSuffix(cmp.Or(from, words[0]), "@latest")
	if c.Grants.InstallScripts = strings.Contains(requirement, "git+"); c.Grants.InstallScripts {
		c.note("it is built from its repository, in a sandbox")
	}
	if err := c.choose("pypi:" + requirement); err != nil {
		return err
	}
	return c.finish(words[1:])
}

// inPythonProject converts a command that runs with a project's dependencies.
func (c *conversion) inPythonProject(words []string) error {
	name, args := program(words[0]), words[1:]
	isScript := func(word string) bool { return strings.HasSuffix(strings.Split(word, ":")[0], ".py") }
	file := slices.IndexFunc(args, isScript)
	switch {
	case isPython(name):
		return c.python("", args)
	case isScript(words[0]):
		return c.python("", words)
	case (name == "mcp" || name == "fastmcp") && file >= 0:
		text, object, _ := strings.Cut(args[file], ":")
		path, err := c.hostPath(text, "its script")
		if err != nil {
			return err
		}
		if c.Grants.Program = name; c.Grants.With == nil {
			c.Grants.With = []string{map[string]string{"mcp": "mcp[cli]", "fastmcp": "fastmcp"}[name]}
		}
		c.Args = append(slices.Clone(args[:file]), strings.TrimSuffix(c.inside(path)+":"+object, ":"))
		return c.script(path, args[file+1:])
	case !exists(c.dir+"/pyproject.toml") && len(c.Grants.With) > 0: // as uvx would
		server := "pypi:" + c.Grants.With[0]
		c.Grants.Program, c.Grants.With = name, c.Grants.With[1:]
		if err := c.choose(server); err != nil {
			return err
		}
		return c.finish(args)
	}
	c.Grants.Program = filepath.Base(words[0])
	return c.script("pyproject.toml", args)
}

var pythonOptions = flagsOf("-u -B -O -OO -I -E -s -S -P -q -3 -X= -W= -m=")

// python converts what an interpreter is told to run. That is empty if a project's files say what it has.
func (c *conversion) python(interpreter string, words []string) error {
	own := len(words)
	if i := slices.Index(words, "-m"); i >= 0 && !slices.ContainsFunc(words[:i], func(w string) bool { return strings.HasSuffix(w, ".py") }) {
		own = min(i+2, len(words))
	}
	module := ""
	rest, err := options(words[:own], pythonOptions, func(flag, value string) error {
		if flag == "-m" {
			module = value
		}
		return nil
	})
	if rest = slices.Concat(rest, words[own:]); err != nil {
		return err
	}
	if found := c.lookPath(interpreter); found != "" {
		interpreter = found
	} else if interpreter != "" {
		interpreter, _ = c.hostPath(interpreter, "")
	}
	if module != "" {
		return c.module(interpreter, module, rest)
	} else if len(rest) == 0 {
		return errors.New("it gives Python no file to run")
	}
	if path, err := c.hostPath(rest[0], ""); err == nil {
		c.withImports(interpreter, path)
	}
	return c.script(rest[0], rest[1:])
}

// module converts python -m: of a file below the working folder or PYTHONPATH, or of an installed package.
func (c *conversion) module(interpreter, module string, args []string) error {
	c.Grants.Program, c.Args = "python3", []string{"-m", module}
	below := strings.ReplaceAll(module, ".", "/")
	for _, text := range append([]string{".", "src"}, filepath.SplitList(c.expand(c.entry.Env["PYTHONPATH"]))...) {
		root, unknown := c.hostPath(text, "")
		for _, file := range []string{root + "/" + below + ".py", root + "/" + below + "/__main__.py"} {
			if unknown == nil && exists(file) {
				c.entry.Env["PYTHONPATH"] = strings.TrimSuffix(root+":"+c.entry.Env["PYTHONPATH"], ":")
				c.withImports(interpreter, file)
				return c.script(file, args)
			}
		}
	}
	top, _, _ := strings.Cut(module, ".")
	if dist, found := providerOf(interpreter, top); found {
		return c.distribution(dist, args)
	}
	if known, found := byProgram(top); found && strings.HasPrefix(known.Server, "pypi:") {
		return c.knownServer(known, args)
	}
	if c.dir == "" || interpreter != "" && exists(c.dir) && !exists(c.dir+"/pyproject.toml") {
		return fmt.Errorf("the module %s is neither installed nor in its working folder; name its file, or its package with uvx",
			optionName(module))
	}
	return c.script("pyproject.toml", args)
}

func (c *conversion) pythonPath(folders []string) error {
	var inside []string
	for _, text := range folders {
		path, err := c.hostPath(text, "its PYTHONPATH")
		if err == nil && exists(path) {
			err = c.show(path, false)
		}
		if err != nil {
			return err
		}
		inside = append(inside, c.inside(path))
	}
	c.Grants.Env = append(c.Grants.Env, "PYTHONPATH="+strings.Join(slices.Compact(inside), ":"))
	return nil
}
