package shell

import (
	"slices"
	"strings"
)

// procura judges Procura's own command line. The agent's commands are free, as
// the gate decides them itself; every other command is the owner's.
func (c *classifier) procura(args []string, s scope) {
	c.calls = true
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
	if c.level == reads {
		c.reason = "makes a call, which the gate decides by itself"
	}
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
