package shell

import (
	"path"
	"slices"
	"strings"
)

// An invocation is a program's arguments, sorted by its entry in the tables.
type invocation struct {
	words []string // the program and its subcommands
	entry *entry
	form
	options  []option
	operands []string
	marks    []string // the entry's traits, and what its flags added
	doubt    string   // the first argument that is not known to be harmless
}

// An option is a flag as it was used.
type option struct{ name, role, value string }

func (v *invocation) name() string         { return strings.Join(v.words, " ") }
func (v *invocation) has(mark string) bool { return slices.Contains(v.marks, mark) }

// values returns the values of those flags, given as space-separated names, that were used.
func (v *invocation) values(flags string) (values []string) {
	for _, o := range v.options {
		if oneOf(o.name, flags) {
			values = append(values, o.value)
		}
	}
	return values
}

func (v *invocation) uses(flags string) bool { return v.values(flags) != nil }

// usesOnly reports whether every flag used is among those given.
func (v *invocation) usesOnly(flags string) bool { return len(v.values(flags)) == len(v.options) }

func (v *invocation) distrust(arg string) {
	if v.doubt == "" {
		v.doubt = arg
	}
}

func (v *invocation) open(word string, e *entry) {
	v.words, v.entry, v.form = append(v.words, word), e, e.form
	v.marks = append(slices.DeleteFunc(v.marks, func(m string) bool { return oneOf(m, "open whole") }), e.traits...)
}

// role returns the role of the operand at index i.
func (v *invocation) role(i int) string {
	roles := v.roles
	if v.has("given") && len(roles) > 1 { // a flag gave the pattern or script
		roles = roles[1:]
	}
	if len(roles) == 0 {
		return "file"
	}
	return roles[min(i, len(roles)-1)]
}

// parse sorts the arguments. It returns false if all that they ask for is the
// program's version or help.
func (v *invocation) parse(args []string) bool {
	ended := false
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if len(args) == len(v.words) && i == len(args)-1 && oneOf(arg, "--help --version") && len(v.options)+len(v.operands) == 0 && names().versioned.has(v.words[0]) {
			return false
		}
		if !ended && mayBeFlag(arg) && !v.has("open") {
			v.distrust(arg)
		}
		switch role := v.role(len(v.operands)); {
		case !ended && arg == "--":
			ended = true
			v.marks = append(v.marks, v.entry.flags[arg].marks...)
		case !ended && isFlag(arg):
			i += v.parseFlag(arg, args[i+1:])
		case arg == "" && role == "sed" && v.has("inplace"): // BSD's sed -i ''
		case len(v.operands) == 0 && v.subcommand(arg):
		case role == "text" && v.role(len(v.roles)) == "command" && isMarked(arg): // it may be several words
			v.distrust(arg)
			v.operands = append(v.operands, arg)
		case oneOf(role, "command xargs joined env shell") || v.has("stops"):
			v.operands = append(v.operands, args[i:]...)
			return true
		default:
			v.operands = append(v.operands, arg)
		}
	}
	return true
}

func (v *invocation) subcommand(arg string) bool {
	e := lookup(append(slices.Clip(v.words), arg)...)
	if e != nil {
		v.open(arg, e)
	}
	return e != nil
}

// parseFlag handles one word of flags, and returns how many more words it took.
func (v *invocation) parseFlag(arg string, rest []string) int {
	name, value, attached := strings.Cut(arg, "=")
	if strings.Trim(name[1:], "0123456789"+number) == "" && v.has("digits") {
		return 0
	}
	if full, f, ok := v.entry.flag(name); ok && (len(name) > 2 || !attached || v.has("whole")) {
		return v.use(full, f, value, attached, rest)
	}
	if arg[1] == '-' || v.has("whole") {
		v.unlisted(name, value)
		return 0
	}
	for i := 1; i < len(arg); i++ {
		name, f, ok := v.entry.flag("-" + arg[i:i+1])
		switch {
		case !ok:
			v.unlisted("-"+arg[i:i+1], "")
		case f.role != "" || f.attached:
			return v.use(name, f, arg[i+1:], i+1 < len(arg), rest)
		default:
			v.use(name, f, "", false, nil)
		}
	}
	return 0
}

func (v *invocation) unlisted(name, value string) {
	o := option{name: name, value: value}
	if !v.has("open") {
		v.distrust(name)
		o.role = "file"
	}
	v.options = append(v.options, o)
}

func (v *invocation) use(name string, f flag, value string, attached bool, rest []string) (took int) {
	if f.role != "" && !f.attached && !attached && len(rest) > 0 {
		if took = 1; strings.HasSuffix(f.role, "pair") && len(rest) > 1 { // a name, then the value
			took = 2
		}
		value = rest[took-1]
		// Were the table wrong about this flag taking a value, that must not hide the next flag.
		if !v.has("open") && (strings.Contains(value, spread) || f.role == "text" && strings.HasPrefix(value, "--")) {
			v.distrust(value)
		}
	}
	v.options = append(v.options, option{name, f.role, value})
	v.marks = union(v.marks, f.marks)
	if f.form != nil {
		v.form = *f.form
	}
	return took
}

// program judges a program by the tables, and returns what it may print.
func (c *classifier) program(name string, args []string, s scope) []string {
	e := lookup(name)
	if e == nil {
		e = &entry{form: form{effect: "unknown"}}
	}
	v := &invocation{}
	v.open(name, e)
	if v.has("bundled") && len(args) > 0 && isName(args[0]) { // tar xzf
		args = unbundle(args, e)
	}
	if !v.parse(args) {
		return nil
	}
	for _, o := range v.options {
		if o.role == "dir" {
			s = c.chdir(o.value, s)
		}
	}
	for _, o := range v.options {
		if o.value != "" {
			c.argument(o.role, o.value, v, s)
		}
	}
	out := c.operands(v, s)
	c.effect(v.effect, v, s)
	for _, mark := range v.marks {
		c.effect(mark, v, s)
	}
	switch {
	case isOpaque(v.doubt):
		c.find(confinable, "gives %s an argument that is known only when it runs", v.name())
	case v.doubt != "":
		c.find(confinable, "uses %s %s, which is not known to only read", v.name(), v.doubt)
	case out == nil:
		out = c.output(v, s)
	}
	return out
}

// unbundle rewrites "tar xfz FILE" as "tar -x -f FILE -z".
func unbundle(args []string, e *entry) (flags []string) {
	rest := args[1:]
	for _, letter := range args[0] {
		name := "-" + string(letter)
		if flags = append(flags, name); e.flags[name].role != "" && len(rest) > 0 {
			flags, rest = append(flags, rest[0]), rest[1:]
		}
	}
	return append(flags, rest...)
}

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
		c.find(asks, "changes things outside the project (%s)", name)
	case "discard":
		c.find(asks, "discards work (%s)", name)
	case "secret":
		c.find(asks, "reads credentials (%s)", name)
	case "root":
		c.find(asks, "runs as another user (%s)", name)
	case "keychain":
		c.find(forbidden, "touches the keychain (%s)", name)
	case "wipe":
		c.find(forbidden, "wipes a disk (%s)", name)
	case "unhook":
		c.find(forbidden, "could switch Procura's hook off (%s)", name)
	case "git":
		c.gitHelpers(s)
	default:
		return false
	}
	return true
}

// operands judges each operand by its role. For a wrapper it returns what the
// wrapped command may print.
func (c *classifier) operands(v *invocation, s scope) []string {
	for i, operand := range v.operands {
		switch role, rest := v.role(i), v.operands[i:]; role {
		case "command":
			return c.wrapped(rest, s)
		case "joined":
			c.nested(strings.Join(rest, " "), s)
			return nil
		case "env", "xargs", "shell":
		default:
			if v.has("target") && i == len(v.operands)-1 && i > 0 && !v.uses("-t --target-directory") {
				c.destination(operand, v.operands[:i], s)
				continue
			}
			c.argument(role, operand, v, s)
			// It may be several words, which fill the later places too.
			last := v.role(len(v.roles))
			if several := strings.ContainsAny(operand, spread+wildcards) || hasHole(operand) && last != "read"; several && last != role && !oneOf(last, "command revision") {
				c.argument(last, operand, v, s)
			}
		}
	}
	switch next := v.role(len(v.operands)); {
	case next == "env":
		return c.envCommand(v, s)
	case next == "xargs":
		c.xargs(v, s)
	case next == "shell":
		c.shell(v, s)
	case v.has("lists") && len(v.operands) == 0 && (len(v.options) == 0 || next == "variable"):
		c.printsEnvironment()
	case v.has("interpreter"):
		for _, code := range s.stdin {
			c.code(code, s)
		}
	case v.has("recursive") && !v.namesFile() && (s.stdin == nil || !v.has("filter")):
		c.argument(next, ".", v, s)
	}
	return nil
}

// namesFile reports whether an operand has come after the pattern.
func (v *invocation) namesFile() bool {
	return len(v.operands) > 1 || len(v.operands) == 1 && v.role(0) != "text"
}

// destination judges the last operand of cp, mv and their like.
func (c *classifier) destination(name string, sources []string, s scope) {
	if c.remote(name) {
		return
	}
	c.write(name, s)
	for _, source := range sources {
		for _, p := range absolute(name+"/"+path.Base(source), s) {
			if p = c.resolve(p); reachesAny(p, c.where().hooks) || reachesAny(p, c.where().later) {
				c.write(p, s)
			}
		}
	}
}

// remote reports whether a name is of the form host:path.
func (c *classifier) remote(name string) bool {
	host, _, found := strings.Cut(name, ":")
	if found = found && !strings.Contains(host, "/"); found {
		c.useNetwork(host)
	}
	return found
}
