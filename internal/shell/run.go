package shell

import "path"

// run judges a program with its arguments, and returns what it may print.
func (c *classifier) run(argv []string, s scope) (out []string) {
	if len(argv) == 0 || !c.enter() {
		return nil
	}
	defer c.leave()
	defer func() { c.noteListed(out, s) }()
	if len(argv) > maxWords {
		c.tooComplex()
		argv = argv[:maxWords]
	}
	defer c.withoutRules()()
	c.trusted = c.env.Rules.frees(argv)
	c.checkRules(argv)

	dir, name := path.Split(argv[0])
	if dir != "" && !names().programFolders.has(dir) {
		// It is not the program that the tables describe, but may well be as harmful.
		c.find(confinable, "runs %s", argv[0])
		c.mention(argv[0], s)
	}
	if s.vars["path"] != nil && (c.env.Getenv == nil || path.Base(c.env.Getenv("SHELL")) != "bash") {
		c.find(confinable, "sets path, which in zsh decides what %s is", name)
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
			if isOpaque(dir) || len(c.glob(dir+"/"+globbed(pattern), nil)) > 0 {
				c.find(confinable, "runs Python, which would import modules from this folder")
				return
			}
		}
	}
}
