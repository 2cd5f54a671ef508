package proxy_test

import (
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

func TestGit(t *testing.T) {
	t.Parallel()
	home, ca := testenv.Home(t), testenv.NewCA(t)
	forge := testenv.GiteaTLS(t, ca)
	site, private := forge.Admin.Repo("site"), forge.Admin.Repo("private")
	token := forge.Admin.Token("all")
	home.WithStdin(token+" \n").Must("connect", "gitea", "--url", forge.URL, "--ca", ca.File, "--repo", "Keeper/site")
	w := start(t, home)
	agent := w.agent(testenv.BareHome(t)).With("GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	git := func(args ...string) string { t.Helper(); return testenv.Must(t, agent.Command("git", args...)) }
	push := func(args ...string) *testenv.Process {
		return testenv.Start(t, agent.Command("git", append([]string{"push", "origin"}, args...)...))
	}
	commit := func(name string, size int) string {
		content := make([]byte, size+len(token))
		_, _ = rand.Read(content)
		copy(content[size/2:], token)
		// Stored uncompressed, a file puts the token itself into the pack.
		w.must(os.WriteFile(filepath.Join(agent.Dir, name), content, 0o600))
		git("add", name)
		git("commit", "-m", name)
		return git("rev-parse", "HEAD")
	}
	remote := func(branch string) string {
		id, _, _ := strings.Cut(git("ls-remote", "origin", "refs/heads/"+branch), "\t")
		return id
	}
	ends := func(p *testenv.Process, code int, parts ...string) {
		t.Helper()
		r := p.Wait()
		if w.wantText(r.Stderr, parts...); r.Code != code {
			t.Fatal(r)
		}
	}

	git("clone", "--depth=1", site, "site") // so that a push has shallow lines
	agent = agent.In("site")
	ends(push("main"), 0, "up-to-date")
	ends(testenv.Start(t, agent.Command("git", "clone", private)), 128, "remote: procura: ", "not_permitted")
	w.wantQuestions(0)

	old, small := remote("main"), commit("small", 10)
	held := push("main")
	id := w.question()
	if remote("main") != old {
		t.Fatal("the push did not wait")
	}
	w.wantText(home.Approve(id), "keeper/site", "refs/heads/main: "+old+" → "+small)
	ends(held, 0)

	large := commit("large", 12<<20) // git probes first, and then streams it
	held = push("main:refused")
	home.Must("reject", w.question())
	ends(held, 1, "remote: procura: rejected by", "[remote rejected] main -> refused")
	held = push("main")
	home.Approve(w.question())
	ends(held, 0)
	w.wantQuestions(3)
	if remote("main") != large || remote("refused") != "" {
		t.Fatalf("the forge has %s", git("ls-remote", "origin"))
	}
	for _, version := range []string{"0", "2"} {
		git("-c", "protocol.version="+version, "-c", "transfer.fsckObjects=true", "clone", "--bare", site, filepath.Join(testenv.TempDir(t), "copy"))
	}

	const line = `ask: args.refs.exists(r, !r.name.startsWith("refs/heads/agent/"))`
	docs, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "proxy.md"))
	w.must(err)
	w.wantText(string(docs), line)
	home.Apply(strings.Replace(home.Must("policy"), "git-receive-pack\n", "git-receive-pack\n        "+line+"\n", 1))
	ends(push("main:agent/one", "main:agent/two"), 0)
	w.wantQuestions(3)
	held = push(":agent/one", "main:release", "-o", "repo.template=false")
	w.wantText(home.Approve(w.question()), "DELETE refs/heads/agent/one", "refs/heads/release: new", "repo.template=false")
	ends(held, 0)

	api := func(path string) answer { return read(w.client(false).Get(forge.URL + "/api/v1" + path)) } //nolint:bodyclose // read closes it
	w.want(api("/repos/keeper/site/branches?limit=5"), http.StatusOK, "")
	for _, path := range []string{"/repos/keeper/private/branches", "/repos/keeper/site/keys", "/repos/keeper/site/issues?sudo=other", "/repos/keeper/site/issues?token=theirs"} {
		w.want(api(path), http.StatusForbidden, "not_permitted")
	}
	w.want(api("/users/keeper/tokens"), http.StatusForbidden, "not_listed")
}
