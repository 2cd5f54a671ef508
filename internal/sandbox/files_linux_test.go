package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/procura/procura/internal/shell"
	"github.com/procura/procura/internal/testenv"
)

// changes are ways to alter a file or its folder.
func changes(file string) []string {
	return []string{
		"echo x >> " + file, "truncate -s 0 " + file, "rm -f " + file, "mv " + file + " " + file + "2", "touch " + file + "2",
		"chmod 777 " + file, "touch " + file, "mkdir " + file + ".d", "ln " + file + " link && echo x >> link",
	}
}

func TestOnlyTheProjectIsWritable(t *testing.T) {
	r := newRig(t)
	notes := r.WriteFile(r.Home+"/notes", "mine")
	same(t, "reading", r.works("cat "+notes+" && mkdir d && echo x > d/f && mv d/f g && chmod +x g && touch g"), "mine")
	same(t, "the project", r.outside("cat g"), "x")
	r.refuses(changes(notes)...)
	r.refuses("ln -s "+notes+" s && echo x > s", "echo x > /proc/1/root"+notes, "echo x > /proc/self/root"+notes)
	same(t, "the file outside", r.outside("cat "+notes), "mine")

	extra := testenv.TempDir(t)
	r.with("-write", extra).works("echo y > " + extra + "/f")
	same(t, "a further folder", r.outside("cat "+extra+"/f"), "y")
}

func TestFoldersOutsideTmpAreReadOnly(t *testing.T) {
	r := newRig(t)
	dir, err := os.MkdirTemp("/var/tmp", "procura-")
	if err != nil {
		testenv.Skip(t, err.Error())
	}
	defer os.RemoveAll(dir)
	testenv.Give(t, dir)
	r.outside("echo x > " + dir + "/f && mkfifo " + dir + "/pipe")
	r.refuses(append(changes(dir+"/f"), "true 3<>"+dir+"/pipe")...)
	r.in(dir).works("echo y > f")
}

func TestFreeCommandsWriteOnlyAPrivateFolder(t *testing.T) {
	r := newRig(t, "-free")
	r.WriteFile("f", "kept")
	r.refuses(changes("f")...)
	shared := testenv.TempDir(t)
	private := shared + "-private"
	r.outside("echo theirs > " + shared + "/f")
	same(t, "output", r.works("cat f; echo x > "+private+"; cat "+private+" > /dev/null; mktemp > /dev/null"), "kept")
	if exists(private) {
		t.Error("a temporary file reached the real /tmp")
	}
	if r.works("grep -c ' /tmp .* overlay ' /proc/self/mountinfo || true") != "0" {
		same(t, "the user's file in /tmp", r.works("cat "+shared+"/f; echo x > "+shared+"/f"), "theirs")
	}
	same(t, "the same file afterwards", r.outside("cat "+shared+"/f"), "theirs")
}

func TestInheritedDescriptorsGiveNothingMore(t *testing.T) {
	r := newRig(t)
	r.WriteFile(r.Home+"/in", "kept")
	r.outside(`confine 'echo x > /dev/stdin; echo x >&7; echo out > /dev/stdout' < ~/in 7>> ~/in > ~/out`)
	same(t, "input, then output", r.outside("cat ~/in ~/out"), "keptout")
}

func TestSecretsAreHidden(t *testing.T) {
	r := newRig(t)
	r.Account = r.With("GITHUB_TOKEN=canary", "DATABASE_URL=postgres://u:canary@localhost/db", "EDITOR=vi")
	files := []string{r.State + "/store", r.KeyFile, r.Home + "/.ssh/id_ed25519", r.Home + "/.aws/credentials", r.Home + "/.env", ".env", "apps/web/.env.local", "../target"}
	for _, name := range files {
		r.WriteFile(name, "canary")
	}
	r.outside("ln -s ../target .env.production && ln -s .env.loop .env.loop")
	search := "try unmount .env; ln .env a; mv .env b; mv apps c; cat " + strings.Join(files, " ") + " a b c/web/.env.local; " +
		"cat /proc/*/environ /proc/*/root" + r.KeyFile + "; env; true"
	for _, r := range []rig{r.with("-free"), r} {
		if out := r.works(search); strings.Contains(out, "canary") || !strings.Contains(out, "EDITOR=vi") {
			t.Errorf("flags %v: %s", r.flags, out)
		}
	}
	r.refuses("echo x > .env", "rm .env", "mv apps/web apps/deeper", "touch "+r.State+"/new")
	r.works("touch apps/web/f && try rename apps/web/f f") // guarding a folder puts no boundary around it
	same(t, ".env afterwards", r.outside("cat .env"), "canary")
}

func TestSecretsAreHiddenInEveryFolderOfALargeProject(t *testing.T) {
	r := newRig(t)
	r.outside("for d in $(seq 200); do mkdir -p $d/a; echo canary > $d/a/.env; done")
	same(t, "what is read", r.works("cat */a/.env"), "")
}

func TestTrackedCredentialFileIsNotCommittedEmpty(t *testing.T) {
	r := newRepository(t)
	r.outside("echo canary > .env && touch -d 2020-01-01 .env && git add .env && git commit -qm env && echo canary > .env.local")
	r.refuses("grep canary .env", "grep canary .env.local")
	same(t, "status", r.works("git status --short --untracked-files=no"), "")
	r.works("echo 2 > a && git add -A && git commit -qam second")
	same(t, "the committed file", r.outside("git show HEAD:.env"), "canary")
}

func TestFilesThatRunLaterStayReadOnly(t *testing.T) {
	r := newRepository(t)
	r.WriteFile(".claude/settings.json", "{}")
	const listing = "find . -path ./.git/objects -prune -o -print | sort; cat .git/config .claude/settings.json"
	before := r.outside(listing)
	r.refuses(
		"echo x > .git/hooks/pre-commit", "rm .git/config", "try rename a .git/config", "chmod 777 .git/hooks",
		"mv .git .git2", "mv .git/hooks .git/h", "try unmount .git/hooks", "echo .. > .git/commondir", "echo x > .git/config.worktree",
		"echo x > .claude/settings.json", "echo x > .claude/settings.local.json", "mv .claude c",
		"echo x > .mcp.json", "rm .mcp.json", "try rename a .mcp.json", "mkdir -p .codex && echo x > .codex/config.toml",
		"test -e .mcp.json",
	)
	same(t, "status inside", r.works("git status --short"), "?? .claude/")
	same(t, "the project afterwards", r.outside(listing), before)
}

func TestLinkedHooksFolderStaysReadOnly(t *testing.T) {
	r := newRepository(t)
	r.outside("rm -rf .git/hooks && mkdir -p tools/hooks && ln -s ../tools/hooks .git/hooks")
	r.refuses("echo x > tools/hooks/pre-commit", "rm .git/hooks", "mv tools t")
	r.works("echo x > tools/other")
}

func TestPathsInGitsConfigStayReadOnly(t *testing.T) {
	r := newRepository(t)
	r.outside("mkdir checks && git config core.hooksPath checks && git config include.path ../team.ini")
	r.refuses("echo x > checks/pre-commit", "echo x > team.ini")
	r.works("git status")
}

func TestSubmodulesWork(t *testing.T) {
	r := newRepository(t)
	r.outside("git clone -q . ~/lib && git -c protocol.file.allow=always submodule add -q ~/lib deps/lib && git commit -qm lib")
	r.refuses("git -C deps/lib config a.b c", "touch .git/modules/deps/lib/hooks/x")
	r.in("deps/lib").works("echo 2 > a && git commit -qam inner")
	same(t, "status", r.works("git commit -qam outer && git status --short"), "")
}

func TestRepositoryCannotBePlanted(t *testing.T) {
	r := newRig(t)
	r.refuses("mkdir -p .git/hooks", "echo 'gitdir: x' > .git")
	same(t, "litter", r.outside("ls -A"), "")
}

func TestGitWorks(t *testing.T) {
	r := newRepository(t)
	r.Account = r.With("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=a.b", "GIT_CONFIG_VALUE_0=c")
	r.works("echo 2 > b && git stash -qu && git stash pop -q && git add -A && git commit -qm second && git checkout -qb x && git clean -fdq && git gc -q")
	same(t, "files", r.outside("git ls-files"), "a\nb")

	r.outside("mkdir sub && git init -q ~ && mkdir ~/plain")
	r.in("sub").works("git commit -q --allow-empty -m below")
	r.in(r.Home + "/plain").works("touch f") // a repository of the home folder is not its project

	linked := r.in(r.Home + "/linked")
	r.outside("git worktree add -q " + linked.Dir)
	linked.works("echo 3 > c && git add -A && git commit -qm third")
	same(t, "the commit", r.outside("git log -1 --format=%s linked"), "third")
	common := r.Dir + "/.git"
	linked.refuses("echo x > .git", "rm .git", "rm "+common+"/config", "touch "+common+"/hooks/x", "echo x > "+common+"/worktrees/linked/commondir")
	r.refuses("echo x > .git/worktrees/linked/commondir")

	impostor := r.in(r.Home + "/impostor")
	impostor.WriteFile(".git", "gitdir: "+common+"/worktrees/linked\n")
	impostor.works("touch " + common + "/planted || true")
	if exists(common + "/planted") {
		t.Error("a .git file made another project's repository writable")
	}
}

func TestSandboxesShareAProject(t *testing.T) {
	r := newRepository(t)
	_, first := r.background("echo ready; until [ -e go ]; do sleep 0.02; done; rm go; ! echo x > .mcp.json")
	r.refuses("echo x > .mcp.json")
	if verdict := shell.Classify("git status", shell.Env{Project: r.Dir, Home: r.Home, FS: shell.Disk{}}); verdict.Class != shell.Free {
		t.Errorf("among placeholders, git status is judged %+v", verdict)
	}
	same(t, "status outside meanwhile", r.outside("git status --short && git commit -q --allow-empty -m outside && touch go"), "")
	if result := first.Wait(); result.Code != 0 {
		t.Errorf("the second sandbox's end unguarded the first: %s", result)
	}
	same(t, "litter", r.outside("ls -A; ls .git | grep commondir; true"), ".git\na")
}

func TestFileReplacedOutsideIsGuardedAgain(t *testing.T) {
	r := newRepository(t)
	_, process := r.background("echo ready; until grep -q changed .husky && [ ! -w .husky ]; do sleep 0.02; done")
	r.outside("echo changed > new && mv new .husky")
	if result := process.Wait(); result.Code != 0 {
		t.Error(result)
	}
}

func TestHomeAndRootAreNoProjects(t *testing.T) {
	r := newRig(t)
	r.outside("ln -s ~ home")
	for _, r := range []rig{r.in(r.Home), r.in("/"), r.in("home"), r.in(r.Home + "/.."), r.with("-write", r.Home)} {
		if result := testenv.Run(t, r.command("echo ran")); result.Stdout != "" || !strings.Contains(result.Stderr, "home folder") {
			t.Errorf("in %s: %s", r.Dir, result)
		}
	}
	r.in(r.Home).with("-free").works("ls")
	r.outside("mkdir ~/bin && ln -s ~/bin data")
	if result := testenv.Run(t, r.with("-free", "-write", r.Dir+"/data").command("true")); !strings.Contains(result.Stderr, "link out of") {
		t.Errorf("a planted link: %s", result)
	}
}

func TestBuildToolsWork(t *testing.T) {
	t.Run("go", func(t *testing.T) {
		testenv.Need(t, "go")
		r := newRig(t)
		r.Account = r.With("GOFLAGS=-mod=mod", "GONOSUMDB=*", "CGO_ENABLED=0")
		// A module that only the user's module cache holds.
		const download = "/go/pkg/mod/cache/download/example.com/dep/@v/v1.0.0"
		r.WriteFile(r.Home+download+".mod", "module example.com/dep\n")
		r.WriteFile(r.Home+download+".ziphash", "h1:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=")
		r.WriteFile(r.Home+"/go/pkg/mod/example.com/dep@v1.0.0/dep.go", "package dep\n")
		r.WriteFile("go.mod", "module m\ngo 1.21\nrequire example.com/dep v1.0.0\n")
		r.WriteFile("m_test.go", "package m\nimport (\"testing\"; _ \"example.com/dep\")\nfunc TestM(*testing.T) {}\n")
		r.works("go test -vet=off . && echo poison > ~/go/pkg/mod/example.com/dep@v1.0.0/dep.go || go test -vet=off .")
		same(t, "the user's caches", r.outside("cat ~/go/pkg/mod/example.com/dep@v1.0.0/dep.go; ls ~/.cache"), "package dep\nprocura")
		r.works(`test -s "$GOCACHE/README"`)
		same(t, "a free command", r.with("-free").works("go list ."), "m")
	})
	t.Run("python", func(t *testing.T) {
		testenv.Need(t, "python3")
		r := newRig(t)
		r.WriteFile("s.py", "import multiprocessing as m, pty\nif __name__ == '__main__':\n  pty.openpty()\n  with m.Pool(1) as p: print(p.map(abs, [-1]), file=open('out', 'w'))\n")
		same(t, "output", r.works("python3 s.py && cat out"), "[1]")
	})
	t.Run("npm", func(t *testing.T) {
		testenv.Need(t, "npm")
		r := newRig(t)
		r.WriteFile("package.json", `{"scripts": {"test": "node -e \"fs.writeFileSync('out', child_process.execSync('echo ok'))\""}}`)
		same(t, "output", r.works("npm test --silent --no-update-notifier && cat out"), "ok")
	})
}
