package shell

import (
	"slices"
	"strings"
)

// effect records what a program does whatever its operands are. It reports
// whether the word is an effect at all.
func (c *classifier) effect(effect string, v *invocation, s scope) bool {
	name := v.name()
	if c.trusted && oneOf(effect, "edit system remote discard") {
		return true
	}
	switch effect {
	case "free":
	case "unknown":
		c.find(confinable, "runs %s, which is not known to only read", name)
	case "local":
		if len(v.operands) > 0 && isName(v.operands[0]) && len(v.words) == 1 {
			name += " " + v.operands[0]
		}
		c.find(confinable, "runs %s, which can change files or run code", name)
	case "edit":
		c.find(confinable, "changes the project (%s)", name)
		c.write(".", s)
	case "network":
		c.useNetwork(name)
	case "remote":
		c.network = true
		c.find(asks, "changes or deletes something on another machine (%s)", name)
	case "system":
		c.outside = true
		c.find(asks, "changes things outside the project (%s)", name)
	case "discard":
		c.find(asks, "discards work (%s)", name)
	case "secret":
		c.find(asks, "reads credentials (%s)", name)
	case "root":
		c.outside = true
		c.find(asks, "runs as another user (%s)", name)
	case "keychain":
		c.find(forbidden, "touches the keychain (%s)", name)
	case "wipe":
		c.find(forbidden, "wipes a disk (%s)", name)
	case "unhook":
		c.find(forbidden, "could switch Procura's hook off (%s)", name)
	case "git":
		c.gitHelpers(s)
	case "remotes":
		c.gitRemotes(s)
	case "locks":
		c.cargoLock(v, s)
	case "derives": // given one file, it writes another beside it
		if len(v.operands) < 2 {
			c.effect("local", v, s)
		}
	case "packs": // tar's -C holds only for the operands after it, and BSD's packs the files that @LIST names
		if v.uses("-C --directory") || slices.ContainsFunc(v.operands, func(w string) bool { return strings.HasPrefix(w, "@") }) {
			c.effect("local", v, s)
		}
	case "rejoins": // parallel gives its words to a shell, with none runs its input, and in moreutils parts them at "--"
		if len(v.operands) == 0 || slices.ContainsFunc(v.operands, func(w string) bool { return w == "--" || w != "{}" && !isName(translate(w, "./-", "_")) }) {
			c.effect("local", v, s)
		}
	case "environments":
		if showsEnvironments(v) {
			c.printsEnvironment()
		}
	case "typed":
		c.typed = true
	default:
		return false
	}
	return true
}
