package shell

import (
	"path"
	"slices"
	"strings"
)

func (c *classifier) checkRules(argv []string) {
	if rule := c.env.Rules.blocks(argv); rule != "" {
		c.find(forbidden, "is blocked by the policy (%s)", rule)
	}
}

// run judges a program with its arguments, and returns what it may print.
func (c *classifier) run(argv []string, s scope) []string {
	if len(argv) == 0 || !c.enter() {
		return nil
	}
	defer c.leave()
	if len(argv) > maxWords {
		c.tooComplex()
		argv = argv[:maxWords]
	}
	defer func(outer bool) { c.trusted = outer }(c.trusted)
	c.trusted = c.env.Rules.frees(argv)
	c.checkRules(argv)

	dir, name := path.Split(argv[0])
	if dir != "" && !names().programFolders.has(dir) {
		// It is not the program that the tables describe, but may well be as harmful.
		c.find(confinable, "runs %s", argv[0])
		c.mention(argv[0], s)
	}
	if isWild(name) && len(name) > 1 {
		c.find(asks, "runs a program named by a wildcard (%s)", name)
	}
	switch name {
	case "find", "gfind":
		return c.findFiles(argv[1:], s)
	case "procura":
		c.procura(argv[1:], s)
		return nil
	case "test", "[":
		c.testBuiltin(argv[1:])
		return nil
	case ":":
		return nil
	}
	if matchStars("python*", name) && len(argv) > 2 && argv[1] == "-m" && oneOf(argv[2], "pip keyring twine json.tool") {
		c.pythonModules(s)
		if !oneOf(name, "python python3") {
			c.effect("unknown", &invocation{words: argv[:1]}, s)
		}
		return c.program(argv[2], argv[3:], s)
	}
	return c.program(name, argv[1:], s)
}

// pythonModules checks that the folder holds nothing for "python -m" to import
// in place of the standard library.
func (c *classifier) pythonModules(s scope) {
	for _, dir := range s.dirs {
		for _, pattern := range []string{"*.py", "*.pyc", "*.so", "*/__init__.*"} {
			if isOpaque(dir) || len(c.glob(dir+"/"+globbed(pattern))) > 0 {
				c.find(confinable, "runs Python, which would import modules from this folder")
				return
			}
		}
	}
}

// testBuiltin looks for "-v NAME", where bash evaluates the name.
func (c *classifier) testBuiltin(args []string) {
	for i, arg := range args {
		afterV := i > 0 && (args[i-1] == "-v" || mayBeFlag(args[i-1]))
		if strings.Contains(arg, spread) || afterV && strings.ContainsAny(arg, opaque+"["+bracket) {
			c.evaluates()
		}
	}
}

// procura judges Procura's own command line. The agent's commands are free, as
// the gate decides them itself; every other command is the owner's.
func (c *classifier) procura(args []string, s scope) {
	if c.procuraChanged {
		c.find(forbidden, "runs procura with its PROCURA_* variables changed")
	}
	if _, moved := s.vars["HOME"]; moved || s.vars["XDG_DATA_HOME"] != nil {
		c.find(forbidden, "runs procura with its state folder changed")
	}
	switch {
	case len(args) == 0, oneOf(args[0], "exec check note request instructions version help hook mcp"):
		c.execs = c.execs || len(args) > 0 && args[0] == "exec"
	case oneOf(args[0], "get post put patch delete call"):
		c.procuraCall(args, s)
	// With a token these narrow the agent's own grant. A client may keep the token from
	// the command, so the forms that would then give the owner's authority are left out.
	case oneOf(args[0], "grant revoke") && c.env.Getenv != nil && c.env.Getenv("PROCURA_TOKEN") != "" &&
		!slices.ContainsFunc(args, func(a string) bool {
			return mayBeFlag(a) || isWild(a) || strings.HasPrefix(a, "--") && (hasHole(a) || strings.HasPrefix(a, "--user") || strings.HasPrefix(a, "--local"))
		}):
	case len(args) <= 2 && oneOf(args[len(args)-1], "--help -h --version") && !isMarked(args[0]):
	default:
		c.find(forbidden, "runs \"procura %s\", which is for the owner alone", args[0])
	}
}

// procuraCall judges the files of a call, which the gate does not: the one that
// its body comes from, and the one that its reply goes to.
func (c *classifier) procuraCall(args []string, s scope) {
	for i, arg := range args[1:] {
		if _, file, ok := strings.Cut(arg, "@"); ok && !strings.HasPrefix(arg, "{") {
			c.mention(file, s)
		}
		switch {
		case oneOf(args[i], "-o --output"):
			c.write(arg, s)
		case strings.HasPrefix(arg, "--output="):
			c.write(strings.TrimPrefix(arg, "--output="), s)
		case strings.HasPrefix(arg, "-o") && arg != "-o":
			c.write(strings.TrimPrefix(arg[2:], "="), s)
		}
		if mayBeFlag(arg) || isFlag(arg) && isMarked(arg) && !strings.HasPrefix(arg, "-d") && !strings.HasPrefix(arg, "--data=") {
			c.find(confinable, "gives procura a word that may turn out to be -o FILE")
		}
	}
}
