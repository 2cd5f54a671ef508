// Package shell classifies a shell command before anything runs.
//
// It parses the whole string and follows it as bash would, without running it:
// through lists, loops, substitutions and wrappers, tracking the working folder
// and the variables that the command sets. Each part is judged by the tables in
// tables/, and the worst part decides. A command is free only if every part is
// known to read and nothing else, since a free command may run with no sandbox.
//
// The package is pure: facts about the file system come from Env.FS.
package shell

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Class says what must happen before a command runs.
type Class string

// The three classes.
const (
	Free    Class = "free"    // only reads
	Approve Class = "approve" // anything else, or not understood
	Blocked Class = "blocked" // never runs
)

// Env is where a command would run. All paths are absolute.
type Env struct {
	Dir     string   // the working folder; default: Project
	Project string   // the folder that a confined command may write
	Home    string   // the user's home folder
	State   []string // Procura's state folder and key file
	Temp    string   // a temporary folder besides /tmp and /var/tmp
	FS      FS       // nil means that nothing exists
	Rules   Rules
	// Getenv returns a variable that the command inherits. Nil means that none is known.
	Getenv func(name string) string
}

// Verdict is the judgement of one command or one use of a file.
type Verdict struct {
	Class  Class  `json:"class"`
	Reason string `json:"reason"`
	// Confinable marks an Approve that may run unasked, provided that it runs in the sandbox.
	Confinable bool `json:"confinable,omitzero"`
	// Network says that the command visibly needs the network.
	Network bool `json:"network,omitzero"`
	// Outside says that it visibly changes something that the sandbox keeps read-only.
	Outside bool `json:"outside,omitzero"`
	// Procura says that it runs Procura, rather than only naming it, and so needs a way to the gate.
	Procura bool `json:"-"`
	// Execs says that it runs `procura exec`, which may ask on its terminal.
	Execs bool `json:"runs_exec,omitzero"`
	// Typed says that it runs a program, such as less, which takes commands from its terminal.
	Typed bool `json:"typed,omitzero"`
	// Paths are what it visibly writes, deletes, or reads as credentials.
	Paths []string `json:"paths,omitempty"`
}

// MaxCommand is the length in bytes of the longest command that is analysed.
const MaxCommand = 256 << 10

// Bounds on the work that one command can cause. Past any of them it is not free.
const (
	maxDepth    = 48      // nested statements, scripts and wrappers
	maxSteps    = 20_000  // statements and programs judged, counting each pass of a loop
	maxBytes    = 8 << 20 // text produced by expansion, and a charge for each variable and path
	maxVariants = 256     // values of one word, or forms of one command
	maxWords    = 4096    // words of one program
	maxEntries  = 50_000  // folder entries and links looked at
	maxSettings = 1 << 20 // bytes of a file of settings
	maxPaths    = 32      // paths reported
)

// Classify judges a command, given as bash would receive it from -c.
func Classify(command string, env Env) Verdict {
	c := newClassifier(env)
	c.script(command, c.start())
	// Inherited variables were taken to hold anything. The command still only reads
	// if it does so with the values that they have, and with a word or a number in each empty one.
	if c.inherits && c.level != reads && c.level != forbidden && env.Getenv != nil {
		if actual := inheriting(command, env, ""); actual.onlyReads() && (inheriting(command, env, token).onlyReads() || inheriting(command, env, number).onlyReads()) {
			return actual.verdict()
		}
	}
	return c.verdict()
}

func (c *classifier) onlyReads() bool { return c.level == reads && !c.execs && !c.network }

// inheriting judges a command with the variables' real values, and with empty in place of an empty one.
func inheriting(command string, env Env, empty string) *classifier {
	c := newClassifier(env)
	c.guessing = empty != ""
	c.inherited = func(name string) string { return cmp.Or(unmarked(env.Getenv(name)), empty) }
	s := c.start().with("0", token)
	for name := range strings.FieldsSeq(arguments) { // the shell is given no arguments
		s = s.with(name, empty)
	}
	c.script(command, s)
	return c
}

// ClassifyFile judges a read or write of one file by a coding agent's file
// tool. The path is taken literally, except for a leading "~/".
func ClassifyFile(path string, write bool, env Env) Verdict {
	c := newClassifier(env)
	name := unmarked(filepath.ToSlash(path))
	switch name = c.homed(name); {
	case name == "" || hasHole(name):
		c.find(asks, "names no usable path")
	case write:
		c.write(name, c.start())
	default:
		c.read(name, c.start())
	}
	return c.verdict()
}

// A level orders findings from harmless to forbidden.
type level int

const (
	reads level = iota
	confinable
	asks
	forbidden
)

// A classifier gathers the findings about one command.
type classifier struct {
	env     Env
	places  *places
	level   level
	reason  string
	network bool
	outside bool
	calls   bool // Procura
	execs   bool
	typed   bool
	paths   []string

	inherits  bool                     // it uses a variable or an argument that it did not set
	inherited func(name string) string // the value of such a variable; nil if it may be anything
	guessing  bool                     // an empty one stands for one word; another pass judges it as empty

	trusted        bool    // the policy lists the program at hand as free
	expanded       bool    // its wildcards have been replaced by the names that they match
	procuraChanged bool    // a PROCURA_* variable has been set or removed
	crossed        bool    // a descriptor other than 0 may be a file opened for reading
	jumps          []scope // at each break or continue in the loops at hand
	checkedRepos   []string
	functions      map[string][]string // what each one that it defines may call
	listed         []string            // patterns for the files whose names it may have in variables or pipes
	item           string              // what find or xargs has put in place of {} in the command at hand

	listings map[string][]fs.DirEntry
	links    map[string]string

	depth, steps, bytes, entries int
}

func newClassifier(env Env) *classifier {
	if env.FS == nil {
		env.FS = nothing{}
	}
	if env.Dir == "" {
		env.Dir = env.Project
	}
	for _, p := range []*string{&env.Dir, &env.Project, &env.Home, &env.Temp} {
		if *p != "" {
			*p = path.Clean(filepath.ToSlash(*p))
		}
	}
	return &classifier{env: env, reason: "only reads", listings: map[string][]fs.DirEntry{}, links: map[string]string{}}
}

func (c *classifier) start() scope { return scope{dirs: []string{orUnknown(c.env.Dir)}} }
func (c *classifier) home() string { return orUnknown(c.env.Home) }

// withoutRules sets the policy's list aside until the function that it returns is called.
func (c *classifier) withoutRules() (restore func()) {
	trusted := c.trusted
	c.trusted = false
	return func() { c.trusted = trusted }
}

// find records a finding. The first of the highest level gives the reason.
func (c *classifier) find(l level, format string, names ...string) {
	if l <= c.level || l == confinable && c.trusted {
		return
	}
	args := make([]any, len(names))
	for i, name := range names {
		args[i] = display(name)
	}
	c.level, c.reason = l, fmt.Sprintf(format, args...)
}

func (c *classifier) touch(p string) {
	if p = literal(p); len(c.paths) < maxPaths && path.IsAbs(p) && !slices.Contains(c.paths, p) {
		c.paths = append(c.paths, p)
	}
}

// enter counts one step of nested work, and reports whether it is within
// bounds. If so, the caller must call leave.
func (c *classifier) enter() bool {
	if c.steps++; c.depth >= maxDepth || c.steps > maxSteps || c.bytes > maxBytes {
		c.tooComplex()
		return false
	}
	c.depth++
	return true
}

func (c *classifier) leave() { c.depth-- }

func (c *classifier) tooComplex() {
	c.find(asks, "is too complex to check; split it into simpler commands")
}

func (c *classifier) verdict() Verdict {
	class := [...]Class{reads: Free, confinable: Approve, asks: Approve, forbidden: Blocked}[c.level]
	return Verdict{Class: class, Reason: c.reason, Confinable: c.level == confinable, Network: c.network, Outside: c.outside, Procura: c.calls, Execs: c.execs, Typed: c.typed, Paths: c.paths}
}

// display makes a piece of a command short, and safe to show on a terminal.
func display(s string) string {
	runes := []rune(literal(s))
	if len(runes) > 100 {
		runes = append(runes[:100], '…')
	}
	if s = string(runes); strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}
