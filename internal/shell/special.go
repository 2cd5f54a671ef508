package shell

import (
	"path"
	"slices"
	"strings"
)

// builtinArgument judges the roles that belong to the shell's builtins.
func (c *classifier) builtinArgument(role, arg string, v *invocation, s scope) {
	switch role {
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
	case "query": // of a name; NAME=VALUE would set or write something
		if isMarked(arg) || strings.Contains(arg, "=") {
			c.effect("local", v, s)
		}
	case "format": // printf's %n sets a variable
		if i := strings.Index(arg, "%"); isOpaque(arg) && len(v.operands) > 1 || i >= 0 && strings.Contains(translate(arg[i:], "0123456789.-+ #'*lhjztL", ""), "%n") {
			c.evaluates()
		}
	default:
		c.unixArgument(role, arg, v, s)
	}
}

// unixArgument judges the roles that belong to one or two programs of a system.
func (c *classifier) unixArgument(role, arg string, v *invocation, s scope) {
	switch role {
	case "jq":
		c.jq(arg)
	case "yq": // it takes a filter that names a file for that file, or for where the filter is
		isField := strings.HasPrefix(arg, ".") && !strings.Contains(arg, "/") && !isWild(arg) && !slices.ContainsFunc(absolute(arg, s), c.exists)
		if c.jq(arg); !isField {
			c.mention(arg, s)
		}
		if strings.HasSuffix(arg, ".yq") {
			v.distrust(arg)
		}
	case "date": // anything but a format sets the clock
		if !strings.HasPrefix(arg, "+") && !v.uses("-j") {
			c.effect("system", v, s)
		}
	case "login":
		if isOpaque(arg) || isWild(arg) || strings.Contains(arg, "@") {
			c.useNetwork(v.name())
		}
	case "socket": // a file, or an address whose host is looked up: @HOST in lsof, PORT,HOST in fuser
		if c.look(arg, s); strings.Contains(arg, "@") && !strings.Contains(arg, "/") || v.name() == "fuser" && strings.Contains(arg, ",") {
			c.useNetwork(v.name())
		}
	case "address": // a word of ss's filter, in which a host's name is looked up
		if isOpaque(arg) || strings.Contains(arg, ".") && strings.ToLower(arg) != strings.ToUpper(arg) {
			c.useNetwork(v.name())
		}
	case "installed": // ldd may run the loader that a program names
		_, final := c.targets(arg, s)
		if slices.ContainsFunc(final, func(p string) bool {
			return hasHole(p) || !withinAny(p, strings.Fields("/bin /sbin /lib /lib64 /usr")) || c.inProject(p)
		}) {
			c.effect("local", v, s)
		}
	case "sysctl": // a name is a path below /proc/sys, in which "/" may stand for "."
		if isMarked(arg) || strings.Contains(arg, "=") || strings.Contains(arg, "..") || strings.Contains(arg, "//") {
			c.effect("system", v, s)
		}
	case "page": // a manual page of one's own can include any file
		if c.maybeFile(arg, v, s); strings.Contains(arg, "/") {
			c.effect("local", v, s)
		}
	case "dd":
		if name, ok := strings.CutPrefix(arg, "if="); ok {
			c.read(c.homed(name), s)
		} else if name, ok := strings.CutPrefix(arg, "of="); ok {
			c.write(c.homed(name), s)
		} else if key, _, _ := strings.Cut(arg, "="); !oneOf(key, "bs ibs obs cbs count skip seek conv iflag status") {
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
	case "pager": // less takes commands as +COMMAND
		searches := strings.HasPrefix(arg, "+/") && isName(translate(arg[2:], " .-^", "_"))
		if c.read(arg, s); strings.HasPrefix(arg, "+") && !oneOf(arg, "+G +F") && !isCount(arg) && !searches {
			v.distrust(arg)
		}
	case "keys": // less types this value, and reads more flags after a "$" in it; to more it is a file
		if c.mention(arg, s); isOpaque(arg) || strings.ContainsAny(strings.TrimSuffix(arg, "$"), "$\n\r") {
			v.distrust(arg)
		}
	case "count": // anything else may be read as more flags, or as code
		if !isCount("-" + arg) {
			v.distrust(arg)
		}
	default:
		c.toolArgument(role, arg, v, s)
	}
}

// toolArgument judges the roles that belong to developers' tools. Any other role is an effect.
func (c *classifier) toolArgument(role, arg string, v *invocation, s scope) {
	switch role {
	case "package": // rpm expands macros in a file's name, also one that NAME.rpm lists, and fetches an address
		if isOpaque(arg) || strings.ContainsAny(arg, "%:") || strings.HasSuffix(arg, ".rpm") {
			v.distrust(arg)
		}
	case "rpmformat": // its :expand runs macros
		if isOpaque(arg) || strings.Contains(arg, "expand") {
			v.distrust(arg)
		}
	case "formula": // brew runs one that is named by its file, and fetches one of another tap
		if isOpaque(arg) || isWild(arg) || strings.ContainsAny(arg, "/:") || strings.HasSuffix(arg, ".rb") {
			v.distrust(arg)
		}
	case "source": // Compose fetches a file that is named by an address, and fills variables into one from its input
		if c.look(arg, s); isOpaque(arg) || strings.Contains(arg, ":") || strings.HasPrefix(arg, "github.com/") {
			c.useNetwork(v.name())
		} else if arg == "-" || strings.HasPrefix(arg, "/dev/") {
			v.distrust(arg)
		}
	case "action": // a word among a cloud tool's subcommands
		if verb, _, _ := strings.Cut(arg, "-"); oneOf(verb, "delete destroy terminate remove rm rb purge drop deregister") {
			c.effect("remote", v, s)
		}
		c.maybeFile(arg, v, s)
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
	case "target": // of make
		if oneOf(arg, "install uninstall deploy publish") {
			c.effect("system", v, s)
		}
	case "bus":
		if name := strings.ToLower(arg); strings.Contains(name, "secret") || strings.Contains(name, "kwallet") {
			c.effect("keychain", v, s)
		}
	case "module": // go doc and go list fetch what is named with a version
		if strings.Contains(arg, "@") && !path.IsAbs(arg) {
			c.useNetwork(v.name())
		}
	default:
		if !c.effect(role, v, s) {
			c.find(asks, "has the role %s, which the tables do not define", role)
		}
		c.maybeFile(arg, v, s)
	}
}
