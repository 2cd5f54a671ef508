package shell

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

// newEnv builds a home folder with a project in it, on the real disk.
func newEnv(t testing.TB) Env {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the cases use Unix paths and links")
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	home := root + "/home"
	project := home + "/project"
	for _, name := range strings.Fields(`README.md CHANGES.md go.mod .env .env.example .git/HEAD src/main.go src/util.go docs/a.md
		deploy/server.key certs/cert.pem venv/.env/pyvenv.cfg venv/json.py dashes/-oout linked/a.txt misc/a.txt node_modules/x/test.key
		../.ssh/work ../.ssh/id_ed25519.pub ../.aws/config ../other/a.txt ../.local/share/procura/store.db`) {
		put(t, filepath.Join(project, name), "")
	}
	put(t, project+"/spaces/a -oout", "")
	for name, target := range map[string]string{
		"innocent": ".env", "keys": "../.ssh", "outside": home + "/other", "dangling": "../new",
		"misc/state": "../../.local/share/procura", "linked/b.txt": "../.env",
	} {
		if err := os.Symlink(target, filepath.Join(project, name)); err != nil {
			t.Fatal(err)
		}
	}
	return Env{Dir: project, Project: project, Home: home, State: []string{home + "/.local/share/procura"}, FS: Disk{}}
}

func put(t testing.TB, file, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

var outcomes = []string{"free", "confinable", "asks", "blocked"}

func outcome(v Verdict) string {
	switch {
	case v.Confinable:
		return "confinable"
	case v.Class == Approve:
		return "asks"
	}
	return string(v.Class)
}

func cases(t testing.TB, outcome string) (commands []string) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + outcome + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			commands = append(commands, strings.ReplaceAll(line, "⏎", "\n"))
		}
	}
	return commands
}

func expect(t *testing.T, env Env, command, want string) {
	t.Helper()
	if v := Classify(command, env); outcome(v) != want {
		t.Errorf("%.200q: %s (%s), want %s", command, outcome(v), v.Reason, want)
	}
}

func TestCases(t *testing.T) {
	env := newEnv(t)
	for _, want := range outcomes {
		t.Run(want, func(t *testing.T) {
			for _, command := range cases(t, want) {
				expect(t, env, command, want)
			}
		})
	}
}

// Wrapping a command, or putting reads around it, never makes it look safer.
func TestContextNeverLoosens(t *testing.T) {
	env := newEnv(t)
	for rank, name := range outcomes[1:] {
		for _, command := range cases(t, name) {
			for _, context := range []string{"ls\n%s\npwd", "(\n%s\n) | cat", "echo \"$(\n%s\n)\"", "if true; then\n%s\nfi", "bash -c '%s'"} {
				inner := command
				if strings.HasPrefix(context, "bash") {
					inner = strings.ReplaceAll(command, "'", `'\''`)
				}
				wrapped := fmt.Sprintf(context, inner)
				v := Classify(wrapped, env)
				if slices.Index(outcomes, outcome(v)) <= rank && !strings.HasPrefix(v.Reason, "does not parse") {
					t.Errorf("%q: %s (%s), want at least %s", wrapped, outcome(v), v.Reason, name)
				}
			}
		}
	}
}

func TestVerdicts(t *testing.T) {
	env := Env{Project: "/home/dev/app", Home: "/home/dev"}
	for command, want := range map[string]Verdict{
		"ls":                   {Class: Free, Reason: "only reads"},
		"echo test > note.txt": {Class: Approve, Reason: "writes to note.txt", Confinable: true, Paths: []string{"/home/dev/app/note.txt"}},
		"cd src && rm a b":     {Class: Approve, Reason: "deletes src/a", Paths: []string{"/home/dev/app/src/a", "/home/dev/app/src/b"}},
		"cat ~/.aws/config":    {Class: Approve, Reason: "reads credentials (~/.aws/config)", Paths: []string{"/home/dev/.aws/config"}},
		"git fetch":            {Class: Approve, Reason: "uses the network (git fetch)", Confinable: true, Network: true},
		"rm -rf ~":             {Class: Blocked, Reason: "wipes the home folder", Outside: true, Paths: []string{"/home/dev"}},
		`touch $'\e[2J'`:       {Class: Approve, Reason: `writes to "\x1b[2J"`, Confinable: true, Paths: []string{"/home/dev/app/\x1b[2J"}},
	} {
		if diff := cmp.Diff(want, Classify(command, env)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", command, diff)
		}
	}
}

func TestHomeAndRootAreNoProjects(t *testing.T) {
	for _, project := range []string{"/home/dev", "/home", "/", ""} {
		expect(t, Env{Dir: "/home/dev", Project: project, Home: "/home/dev"}, "touch x", "asks")
	}
}

func TestClassifyFile(t *testing.T) {
	env := newEnv(t)
	for name, want := range map[string][2]string{ // to read, to write
		"README.md":               {"free", "confinable"},
		"$(x) *.env.md":           {"free", "confinable"},
		"/etc/hosts":              {"free", "asks"},
		"outside/a.txt":           {"free", "asks"},
		".git/hooks/pre-commit":   {"free", "asks"},
		".mcp.json":               {"free", "asks"},
		".env":                    {"asks", "asks"},
		"innocent":                {"asks", "asks"},
		"~/.ssh/work":             {"asks", "asks"},
		"":                        {"asks", "asks"},
		"~/.claude/settings.json": {"free", "blocked"},
		"misc/state/store.db":     {"blocked", "blocked"},
	} {
		got := [2]string{outcome(ClassifyFile(name, false, env)), outcome(ClassifyFile(name, true, env))}
		if got != want {
			t.Errorf("%q: %v, want %v", name, got, want)
		}
	}
}

func TestGitHelpersInTheRepository(t *testing.T) {
	env := newEnv(t)
	for config, want := range map[string]string{
		"[core]\n\tbare = false\n\tfsmonitor = true\n[remote \"origin\"]\n\turl = x\n": "free",
		"[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n":                            "free",
		"[core]\n\tfsmonitor = ./x\n":                                                  "confinable",
		"\ufeff[CORE] FSMonitor=./x\r\n":                                               "confinable",
		"[diff \"a]b\"] textconv = ./x\n":                                              "confinable",
		"[include]\n\tpath = ../x\n":                                                   "confinable",
		"[man \"a\"]\n\tcmd = ./x\n":                                                   "confinable",
	} {
		put(t, env.Project+"/.git/config", config)
		expect(t, env, "cd src && git status", want)
	}
	put(t, env.Project+"/.git/config", "")
	for name, text := range map[string]string{"HEAD": "", "objects/x": "", "config": "[core]\nfsmonitor = ./x"} {
		put(t, env.Project+"/docs/planted/"+name, text)
	}
	expect(t, env, "git status", "free")
	expect(t, env, "git -C docs/planted status", "confinable")
	expect(t, env, "git --git-dir docs/planted status", "confinable")
	put(t, env.Project+"/.git/hooks/post-index-change", "")
	expect(t, env, "git status", "confinable")
}

func TestATagThatPassesForAFlag(t *testing.T) {
	for file, text := range map[string]string{"packed-refs": "0 refs/tags/--output=x\n", "refs/tags/--output=x": ""} {
		env := newEnv(t)
		put(t, env.Project+"/.git/"+file, text)
		expect(t, env, "git log $(git describe --tags)", "confinable")
		expect(t, env, "git tag; git log $(git rev-parse HEAD)", "free")
	}
}

func TestProjectSettingsThatRedirectATool(t *testing.T) {
	env := newEnv(t)
	for _, c := range []struct{ file, text, command, want string }{
		{"rust-toolchain.toml", `channel = "stable"`, "cargo tree", "free"},
		{".cargo/config.toml", `rustc-wrapper = "./x"`, "cd src && cargo tree", "confinable"},
		{"rust-toolchain.toml", `path = "/x"`, "rustc --version", "confinable"},
		{"package.json", `{}`, "yarn --version", "free"},
		{".yarnrc.yml", `yarnPath: x.js`, "yarn --version", "confinable"},
	} {
		put(t, env.Project+"/"+c.file, c.text)
		expect(t, env, c.command, c.want)
	}
}

func TestRules(t *testing.T) {
	env := newEnv(t)
	env.Rules = Rules{Free: []string{"kubectl get", "mytool", "rm", "nohup"}, Blocked: []string{"kubectl delete", "git push --force", "whoami"}}
	for command, want := range map[string]string{
		"kubectl get pods | head":         "free",
		"timeout 5 mytool --any":          "free",
		"kubectl getx":                    "confinable",
		"./mytool":                        "confinable",
		"mytool > out":                    "confinable",
		"mytool $(touch x)":               "confinable",
		"nohup make":                      "confinable",
		"mytool .env":                     "asks",
		"rm -rf /":                        "blocked",
		"whoami":                          "blocked",
		"/bin/kubectl -n prod delete pod": "blocked",
		"sudo sh -c 'kubectl delete pod'": "blocked",
		"git -C . push origin --force":    "blocked",
		"git push":                        "confinable",
		"git commit -m push --force":      "confinable",
	} {
		expect(t, env, command, want)
	}
	if err := env.Rules.Check(); err != nil {
		t.Error(err)
	}
	for _, bad := range []Rules{{Free: []string{" "}}, {Blocked: []string{"a | b"}}, {Free: []string{"procura approve"}}, {Free: []string{"a b"}, Blocked: []string{"a"}}} {
		if bad.Check() == nil {
			t.Errorf("%v passed the check", bad)
		}
	}
}

func TestInputPastTheLimitsAsks(t *testing.T) {
	for _, command := range []string{
		"echo " + strings.Repeat("a", MaxCommand),
		strings.Repeat("( ", 50_000) + "ls" + strings.Repeat(" )", 50_000),
		"echo " + strings.Repeat("$(echo ", 100) + strings.Repeat(")", 100),
		strings.Repeat("env ", 100) + "ls",
		"echo " + strings.Repeat("{a,b}", 30),
		"x=aaaaaaaa; " + strings.Repeat("x=$x$x; ", 40),
		strings.Repeat("while true; do x=$x.; ", 20) + strings.Repeat("done; ", 20),
		"cat" + strings.Repeat(" a", 100_000),
		"cat " + strings.Repeat("/a", 100_000),
		"ls \x01",
		"ls \r# ; touch x",
		"ls \xff",
	} {
		expect(t, Env{Project: "/app"}, command, "asks")
	}
	expect(t, Env{Project: "/app"}, strings.Repeat("ls && ", 500)+"ls", "free")
}

// mapFS is an FS in memory.
type mapFS struct {
	nothing
	files fstest.MapFS
}

func (m mapFS) ReadDir(p string) ([]os.DirEntry, error) { return m.files.ReadDir(strings.Trim(p, "/")) }

func TestTreeTooLargeToCheckIsNotFree(t *testing.T) {
	files := fstest.MapFS{}
	for i := range maxEntries {
		files[fmt.Sprint("app/", i)] = &fstest.MapFile{}
	}
	env := Env{Project: "/app", FS: mapFS{files: files}}
	expect(t, env, "grep -r x .", "confinable")
	expect(t, env, "grep -r x . --include=*.go", "free")
}

func TestNamesAmongDependenciesMustBePlainToo(t *testing.T) {
	env := newEnv(t)
	put(t, env.Project+"/src/vendor/$(x).go", "")
	expect(t, env, `find src -name '*.go' -exec sh -c 'ls {}' \;`, "confinable")
}

func TestAWalkOfTheSystemChecksTheProjectsLinks(t *testing.T) {
	env := newEnv(t)
	expect(t, env, "find / -name '*.go' | xargs cat", "free")
	if err := os.Symlink("../.env", env.Project+"/src/link.go"); err != nil {
		t.Fatal(err)
	}
	expect(t, env, "find / -name '*.go' | xargs cat", "asks")
}

func TestSharedTables(t *testing.T) {
	for name, want := range map[string]bool{"GITHUB_TOKEN": true, "aws_secret_access_key": true, "OPENAI_API_KEY": true, "SSH_AUTH_SOCK": true, "DB_PW": true, "KEY": true, "PATH": false, "PWD": false, "GIT_AUTHOR_NAME": false} {
		if SecretVariable(name) != want {
			t.Errorf("SecretVariable(%s) = %v", name, !want)
		}
	}
	for name, want := range map[string]bool{".env": true, ".env.local": true, "TLS.KEY": true, "id_rsa": true, "id_rsa.pub": false, ".env.example": false, "env.go": false} {
		if IsCredentialName(name) != want {
			t.Errorf("IsCredentialName(%s) = %v", name, !want)
		}
	}
	all := slices.Concat(CredentialPaths("/h", nil), RunsLater("/p", "/h", nil))
	for _, want := range strings.Fields("/h/.ssh /h/.local/share/keyrings /h/.bashrc /h/.codex/hooks.json /p/.git/hooks /p/.git/config /p/.claude/settings.json") {
		if !slices.Contains(all, filepath.FromSlash(want)) {
			t.Errorf("%s is not listed", want)
		}
	}
}

// A slip in the tables must fail here, and not quietly change a verdict.
func TestTablesAreWellFormed(t *testing.T) {
	const traits = "open whole stops ordered passes leading apart digits bundled target recursive visible hidden follow filter given inplace keep lists interpreter number token lines alters narrows prints mirror sums"
	for i, r := range records() {
		if r.names[0] == '@' {
			continue
		}
		for _, words := range spellings(strings.Fields(r.names)) {
			if first := slices.IndexFunc(records(), func(r record) bool { return r.matches(words) }); first != i {
				t.Errorf("%v is listed twice", words)
			}
			if len(words) > 1 && lookup(words[:len(words)-1]...) == nil {
				t.Errorf("%v has no parent entry", words)
			}
		}
		e := r.entry()
		effects, roles, marks := []string{e.effect}, slices.Clone(e.roles), slices.Clone(e.traits)
		for _, f := range e.starting("") {
			roles, marks = append(roles, f.role), append(marks, f.marks...)
			if f.form != nil {
				effects, roles = append(effects, f.form.effect), append(roles, f.form.roles...)
			}
		}
		v := &invocation{words: []string{"a", "b"}, operands: []string{"x"}}
		for _, effect := range append(effects, slices.DeleteFunc(marks, func(m string) bool { return oneOf(m, traits) || strings.HasPrefix(m, "unless:") })...) {
			if !newClassifier(Env{}).effect(effect, v, scope{}) {
				t.Errorf("%s: unknown effect or trait %q", r.names, effect)
			}
		}
		for _, role := range roles {
			c := newClassifier(Env{Project: "/app"})
			if c.argument(role, "x", v, c.start()); strings.Contains(c.reason, "do not define") && !oneOf(role, "command joined env xargs shell") {
				t.Errorf("%s: unknown role %q", r.names, role)
			}
		}
	}
}

func spellings(words []string) (all [][]string) {
	if len(words) == 0 {
		return [][]string{nil}
	}
	for choice := range strings.SplitSeq(words[0], "|") {
		for _, rest := range spellings(words[1:]) {
			all = append(all, append([]string{choice}, rest...))
		}
	}
	return all
}

func FuzzClassify(f *testing.F) {
	for _, name := range outcomes {
		for _, command := range cases(f, name) {
			f.Add(command)
		}
	}
	env := Env{Project: "/home/dev/app", Home: "/home/dev", State: []string{"/home/dev/state"}}
	f.Fuzz(func(t *testing.T, command string) {
		v := Classify(command, env)
		if v.Reason == "" || strings.ContainsFunc(v.Reason, func(r rune) bool { return r < ' ' }) || strings.Contains(v.Reason, "%!") && !strings.Contains(command, "%") {
			t.Errorf("reason %q", v.Reason)
		}
		if v.Class == Free && (v.Network || v.Confinable || len(v.Paths) > 0) {
			t.Errorf("free, yet %+v", v)
		}
		if after := Classify("touch x\n"+command, env); after.Class == Free {
			t.Error("hides the write before it")
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	env := newEnv(b)
	for name, command := range map[string]string{
		"no files":  "pwd",
		"pipeline":  "cd src && grep -n func main.go | sed -n '1,20p' | sort -u",
		"git":       "git log --oneline -20",
		"recursive": "grep -rn TODO src docs",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Classify(command, env)
			}
		})
	}
}

func TestTheParserIsStoppedInDeepNesting(t *testing.T) {
	v := Classify(strings.Repeat("( ", 20_000), newEnv(t))
	if v.Class != Approve || !strings.Contains(v.Reason, "nested too deeply") {
		t.Errorf("got %+v", v)
	}
}
