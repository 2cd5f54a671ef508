package shell

import (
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
		} else if strings.HasPrefix(strings.ToLower(arg), "file:") || strings.Contains(arg, "%") { // another spelling of a path
			v.distrust(arg)
		}
	case "object": // binutils and scc take more arguments from @FILE
		if c.read(arg, s); strings.HasPrefix(arg, "@") {
			c.mention(arg[1:], s)
			v.distrust(arg)
		}
	case "list":
		if c.read(arg, s); arg != "-" {
			c.find(confinable, "reads files named in %s", arg)
		}
	case "file":
		c.maybeFile(arg, v, s)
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
		if c.awk(arg, s); slices.ContainsFunc(v.options, func(o option) bool { return hasHole(o.value) }) {
			c.mention(arg, s) // a value's second word would be the program, and this a file
		}
	case "revision", "checkout", "refspec", "gitconfig", "gitkey", "gitdir":
		c.gitArgument(role, arg, v, s)
	default:
		c.builtinArgument(role, arg, v, s)
	}
}

// maybeFile judges an argument that could be a file, also as key=FILE, @FILE or FILE:MOUNT.
func (c *classifier) maybeFile(arg string, v *invocation, s scope) {
	if len(arg) > 1024 || strings.Contains(arg, "\n") {
		return
	}
	arg = strings.TrimPrefix(arg, "file://")
	if strings.Contains(arg, "://") {
		switch {
		case !strings.HasPrefix(arg, "http"):
		case v.effect == "free":
			c.useNetwork(v.name())
		default: // the program has a reason of its own
			c.network = true
		}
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
