package sandbox

import (
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

func newClone(t *testing.T) rig {
	t.Helper()
	r := newRepository(t)
	r.outside("git init -q --bare far && git remote add origin ./far && echo far > .git/info/exclude")
	return r
}

func TestUpstreamsAreKept(t *testing.T) {
	r := newClone(t)
	r.outside("git config branch.old.description mine && git branch old && printf '[a]\\nb = c' >> .git/config")
	result := testenv.Run(t, r.command(`git switch -qc 'fix#1' && git push -qu origin HEAD old && git pull -q`))
	same(t, "messages", result.Stderr, "")
	same(t, "upstreams", r.outside("git config --get-regexp '^(branch|a)' | sort"), `a.b c
branch.fix#1.merge refs/heads/fix#1
branch.fix#1.remote origin
branch.old.description mine
branch.old.merge refs/heads/old
branch.old.remote origin`)
}

func TestNoPushIsRedirectedAndNoUpstreamLost(t *testing.T) {
	r := newClone(t)
	r.outside("git remote add live ./far && git branch a && git branch b && git branch c && git push -qu origin a && git push -qu live b")
	before := r.outside("cat .git/config")
	for _, script := range []string{"git push -qu live a", "git push -qu origin b", "git push -qu live c", "git push -qu origin c:a", ": > .git/config"} {
		if result := testenv.Run(t, r.command(script)); !strings.Contains(result.Stderr, "ended with the sandbox") {
			t.Errorf("%s: %s", script, result)
		}
		same(t, "the config after "+script, r.outside("cat .git/config"), before)
	}
}

func TestNoOtherGitSettingIsKept(t *testing.T) {
	r := newClone(t)
	before := r.outside("cat .git/config")
	r.WriteFile("odd", strings.Join([]string{
		`[branch "a"]`, "\tremote = https://example.com/x", "\tmerge = refs/heads/a",
		`[branch "b"] [core] pager = x # "]`, "\tremote = origin",
		`[branch "c"][core "d"]`, "\tremote = origin",
		`[branch "e"]`, "\tremote = origin\\", "",
	}, "\n"))
	result := testenv.Run(t, r.command(`git config core.fsmonitor x && git remote add other ./far && git push -qu other HEAD &&
		cat odd >> .git/config && git config core.fsmonitor`))
	if result.Stdout != "x\n" || !strings.Contains(result.Stderr, "ended with the sandbox") {
		t.Errorf("inside: %s", result)
	}
	for _, script := range []string{"rm $c; mkfifo $c", "rm $c; ln -s /dev/zero $c", "head -c 2M /dev/zero > $c"} {
		r.works("c=$(readlink .git/config); " + script)
	}
	r.with("-free").refuses("git config a.b c")
	r.works("confine -free 'git config core.bare && ! echo x >> .git/config'")
	same(t, "the config afterwards", r.outside("cat .git/config"), before)
}

func TestGitSettingsPassBothWaysMeanwhile(t *testing.T) {
	r := newClone(t)
	_, process := r.background(`git branch one; git branch two; git push -qu origin one; echo ready
		until [ -L .git/config ] && git config a.b; do sleep 0.02; done; git push -qu origin two`)
	r.outside("until grep -q heads/one .git/config && git config a.b outside; do sleep 0.02; done")
	if result := process.Wait(); result.Code != 0 || result.Stderr != "" {
		t.Error(result)
	}
	same(t, "both changes", r.outside("git config a.b; git rev-parse --abbrev-ref two@{u}"), "outside\norigin/two")
}

func TestKeysInGitSettingsAreMasked(t *testing.T) {
	r := newClone(t)
	r.outside(`git remote add hub https://me:canary@example.com/r && git config http.extraHeader 'AUTHORIZATION: basic canary' &&
		git config --global url.https://me:canary@example.org/.insteadOf x:`)
	for _, r := range []rig{r.with("-free"), r} {
		if out := r.works("git config --list; git remote -v"); strings.Contains(out, "canary") || !strings.Contains(out, "@example.com/r") {
			t.Errorf("flags %v: %s", r.flags, out)
		}
	}
	r.works("git push -qu origin HEAD")
	same(t, "the real keys", r.outside("grep -c canary .git/config"), "2")
}
