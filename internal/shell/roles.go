package shell

import (
	"path"
	"slices"
	"strings"
)

// argument judges one operand, or one flag's value, by its role.
func (c *classifier) argument(role, arg string, v *invocation, s scope) {
	switch role {
	case "", "dir", "pair":
	case "text":
		if v.has("recursive") && strings.Contains(arg, spread) {
			c.read(arg, s)
		}
	case "name":
		c.look(arg, s)
	case "read", "readpair":
		c.readArgument(arg, v, s)
	case "location": // a file or an address
		if c.read(arg, s); strings.Contains(arg, "://") {
			c.useNetwork(v.name())
		}
	case "object": // binutils take more arguments from @FILE
		if c.read(arg, s); strings.HasPrefix(arg, "@") {
			c.mention(arg[1:], s)
			v.distrust(arg)
		}
	case "list":
		if c.read(arg, s); arg != "-" {
			c.find(confinable, "reads files named in %s", arg)
		}
	case "file":
		c.maybeFile(arg, s)
	case "write":
		c.writeArgument(arg, v, s)
	case "output":
		if arg != "-" {
			c.write(arg, s)
		}
	case "erase": // empties a file, also through a link
		c.remove(arg, s)
		c.write(arg, s)
	case "measure": // shows a sum or a count, which says something of the contents
		if c.look(arg, s); !isMarked(arg) && !c.expanded {
			c.mention(arg, s)
		}
	case "delete":
		c.remove(arg, s)
	case "move":
		c.move(arg, v, s)
	case "script":
		c.nested(arg, s)
	case "code":
		c.code(arg, s)
	case "sed":
		c.sed(arg, s)
	case "awk":
		c.awk(arg, s)
	case "revision", "checkout", "refspec", "gitconfig", "gitkey":
		c.gitArgument(role, arg, v, s)
	default:
		c.special(role, arg, v, s)
	}
}

// special judges the roles that belong to one or two programs.
func (c *classifier) special(role, arg string, v *invocation, s scope) {
	switch role {
	case "jq":
		c.jq(arg)
	case "variable":
		if isMarked(arg) {
			c.printsEnvironment()
		}
		c.reveal(arg, s)
	case "unset":
		c.assign(arg, []string{""}, false, s)
	case "option": // of set
		if !oneOf(arg, "pipefail noclobber errexit nounset xtrace verbose +e +u +x +v +o +eu") {
			v.distrust(arg)
		}
	case "date": // anything but a format sets the clock
		if !strings.HasPrefix(arg, "+") && !v.uses("-j") {
			c.effect("system", v, s)
		}
	case "alias":
		if isMarked(arg) || strings.Contains(arg, "=") {
			c.effect("local", v, s)
		}
	case "installed": // ldd may run the loader that a program names
		_, final := c.targets(arg, s)
		if slices.ContainsFunc(final, func(p string) bool {
			return hasHole(p) || !withinAny(p, strings.Fields("/bin /sbin /lib /lib64 /usr")) || c.inProject(p)
		}) {
			c.effect("local", v, s)
		}
	case "package": // rpm expands macros in a file's name, and fetches an address
		if isOpaque(arg) || strings.ContainsAny(arg, "%:") {
			v.distrust(arg)
		}
	case "sysctl":
		if isMarked(arg) || strings.Contains(arg, "=") {
			c.effect("system", v, s)
		}
	case "ps": // in BSD syntax, "e" shows each process's environment
		if isOpaque(arg) || strings.Contains(arg, "e") && strings.Trim(arg, "acefghjlmnruvwxSTHLMZo") == "" && !oneOf(arg, "uname euser fname") {
			c.printsEnvironment()
		}
	case "format": // printf's %n sets a variable
		if i := strings.Index(arg, "%"); isOpaque(arg) && len(v.operands) > 1 || i >= 0 && strings.Contains(translate(arg[i:], "0123456789.-+ #'*lhjztL", ""), "%n") {
			c.evaluates()
		}
	case "dd":
		if name, ok := strings.CutPrefix(arg, "if="); ok {
			c.read(c.homed(name), s)
		} else if name, ok := strings.CutPrefix(arg, "of="); ok {
			c.write(c.homed(name), s)
		} else if key, _, _ := strings.Cut(arg, "="); !oneOf(key, "bs ibs obs cbs count skip conv iflag status") {
			v.distrust(arg)
		}
	case "archive": // tar reaches another machine for host:path
		if v.uses("-c --create -r --append -u --update") {
			c.argument("output", arg, v, s)
		} else {
			c.read(arg, s)
		}
		if strings.Contains(arg, ":") {
			c.useNetwork(arg)
		}
	case "action": // a word among a cloud tool's subcommands
		if verb, _, _ := strings.Cut(arg, "-"); oneOf(verb, "delete destroy terminate remove rm rb purge drop deregister") {
			c.effect("remote", v, s)
		}
		c.maybeFile(arg, s)
	case "kind": // of Kubernetes object
		if strings.Contains(strings.ToLower(arg), "secret") {
			c.effect("secret", v, s)
		}
	case "sql":
		for word := range identifiers(strings.ToLower(arg)) {
			if oneOf(word, "drop delete truncate flushall flushdb del dropdatabase deletemany") {
				c.effect("discard", v, s)
			}
		}
	case "setting": // of npm
		if isOpaque(arg) || strings.Contains(arg, "_") {
			c.effect("secret", v, s)
		}
	case "target": // of make
		if oneOf(arg, "install uninstall deploy publish") {
			c.effect("system", v, s)
		}
	case "bus":
		if name := strings.ToLower(arg); strings.Contains(name, "secret") || strings.Contains(name, "kwallet") {
			c.effect("keychain", v, s)
		}
	case "pager": // less takes commands as +COMMAND
		if c.read(arg, s); strings.HasPrefix(arg, "+") && !oneOf(arg, "+G +F") && !isCount(arg) {
			v.distrust(arg)
		}
	case "keys": // less types this value, and reads more flags after a "$" in it
		if isOpaque(arg) || strings.ContainsAny(strings.TrimSuffix(arg, "$"), "$\n\r") {
			v.distrust(arg)
		}
	case "count": // less reads more flags after the digits
		if !isCount("-" + arg) {
			v.distrust(arg)
		}
	case "module": // go doc and go list fetch what is named with a version
		if strings.Contains(arg, "@") && !path.IsAbs(arg) {
			c.useNetwork(v.name())
		}
	default:
		if !c.effect(role, v, s) {
			c.find(asks, "has the role %s, which the tables do not define", role)
		}
		c.maybeFile(arg, s)
	}
}

// maybeFile judges an argument that could be a file, also as key=FILE, @FILE or FILE:MOUNT.
func (c *classifier) maybeFile(arg string, s scope) {
	if len(arg) > 1024 || strings.Contains(arg, "\n") {
		return
	}
	arg = strings.TrimPrefix(arg, "file://")
	if strings.Contains(arg, "://") {
		c.network = c.network || strings.HasPrefix(arg, "http")
		return
	}
	for piece := range strings.FieldsFuncSeq(arg, func(r rune) bool { return strings.ContainsRune("=@:,<", r) }) {
		c.mention(c.homed(piece), s)
	}
}

func (c *classifier) readArgument(name string, v *invocation, s scope) {
	switch {
	case name == "-", v.has("target") && c.remote(name):
	case v.has("inplace") && !v.has("keep"):
		c.read(name, s)
		c.write(name, s)
	case v.has("recursive"):
		c.readTree(name, searchOf(v), s)
	default:
		c.read(name, s)
	}
}

func (c *classifier) writeArgument(name string, v *invocation, s scope) {
	if v.has("recursive") && !v.has("target") {
		c.writeTree(name, s)
	} else {
		c.write(name, s)
	}
}

// move judges a source of mv. Taking a file out of the project deletes it there.
func (c *classifier) move(name string, v *invocation, s scope) {
	c.mention(name, s)
	c.writeTree(name, s)
	to := append(v.values("-t --target-directory"), v.operands[len(v.operands)-1])[0]
	if _, final := c.targets(to, s); slices.ContainsFunc(final, func(p string) bool { return !c.inProject(p) && !isOpaque(p) }) {
		c.remove(name, s)
	}
}
