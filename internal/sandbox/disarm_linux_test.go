package sandbox

import (
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

// planting has steps for scripts. What they plant only makes the file ~/ran, which cannot be done from inside.
const planting = `mark='touch ~/ran; false'
	repo() { git init -q "$@" && git -C "$1" commit -q --allow-empty -m one; }
	stage() { git update-index --add --cacheinfo "160000,$(git -C "$1" rev-parse HEAD),$1"; }
	arm() { git -C "$1" config $2 core.fsmonitor "$mark"; }
	hook() { printf '#!/bin/sh\n%s\n' "$mark" > "$1" && chmod +x "$1"; }
	set -e; d=node_modules/d
`

func TestPlantedRepositoriesRunNothing(t *testing.T) {
	const status, commit = "git status", "git -C sub commit --allow-empty -m two"
	for name, c := range map[string]struct{ plant, use string }{
		"staged":           {"repo sub; stage sub; arm sub", status},
		"not staged":       {"repo sub; arm sub", "git -C sub status"},
		"among many":       {"mkdir $(seq 100); repo 57/sub; arm 57/sub", "git -C 57/sub status"},
		"hook":             {"repo sub; hook sub/.git/hooks/pre-commit", commit},
		"linked hooks":     {"repo sub; mkdir h; hook h/pre-commit; rm -r sub/.git/hooks; ln -s ../../h sub/.git/hooks", commit},
		"dependency":       {"repo $d; stage $d; arm $d", status},
		"index version 4":  {"repo $d; mkdir node_modules/c; touch node_modules/c/$(printf %0200d 1); git add node_modules/c; stage $d; git update-index --index-version 4; arm $d", status},
		"index version 3":  {"repo $d; touch b; git add -N b; stage $d; arm $d", status},
		"split index":      {"repo $d; stage $d; git update-index --split-index; arm $d", status},
		"replaced entry":   {"mkdir node_modules; touch $d; git add $d; git config splitIndex.maxPercentChange 100; git update-index --split-index; rm $d; repo $d; stage $d; arm $d", status},
		"longer hashes":    {"repo sub --object-format=sha256; cd sub; repo $d --object-format=sha256; stage $d; arm $d", "git -C sub status"},
		"in another":       {"repo $d; stage $d; cd $d; repo sub; stage sub; arm sub", status},
		"pointer":          {"mkdir vendor; repo sub --separate-git-dir vendor/g; stage sub; arm sub", status},
		"pointer via proc": {"mkdir vendor; repo sub --separate-git-dir vendor/g; stage sub; arm sub; echo gitdir: /proc/self/cwd/vendor/g > sub/.git", "git --git-dir sub/.git status"},
		"link":             {"repo $d; arm $d; mkdir sub; ln -s ../$d/.git sub/.git", "git -C sub status"},
		"linked config":    {"repo sub; stage sub; arm sub; mv sub/.git/config c; ln -s ../../c sub/.git/config", status},
		"common folder":    {"repo sub; stage sub; repo $d; arm $d; echo ../../$d/.git > sub/.git/commondir", "git -C sub status"},
		"work tree":        {"repo sub; stage sub; git -C sub config extensions.worktreeConfig true; arm sub --worktree", status},
		"included":         {`repo sub; stage sub; git config -f c core.fsmonitor "$mark"; git -C sub config include.path ../../c`, status},
		"odd spelling":     {`repo sub; stage sub; printf '[user]\nname = a\\\n[core] fsmonitor = x\n[core]FSmonitor="%s"\n' "$mark" >> sub/.git/config`, status},
		"bare":             {"repo $d; arm $d; git -C $d config core.worktree .; mv $d/.git sub", "git -C sub status"},
		"closed folders":   {"repo sub; stage sub; arm sub; chmod 555 sub/.git; chmod 111 sub", status},
		"unused submodule": {"repo $d; arm $d; mkdir -p .git/modules/a; mv $d/.git .git/modules/a/b", "git --git-dir .git/modules/a/b status"},
		"moved work tree":  {"mkdir vendor; repo vendor/w --separate-git-dir vendor/g; git -C vendor/w config core.worktree ../w; mkdir sub; cp vendor/w/.git sub; stage sub; cd vendor/w; repo n; stage n; arm n", status},
		"completed later":  {"repo sub; stage sub; arm sub; mv sub/.git/HEAD h", "mv h sub/.git/HEAD; git status"},
	} {
		t.Run(name, func(t *testing.T) {
			use := c.use + "; ls ~/ran; chmod -R u+rwX ."
			bare := newRepository(t)
			r := bare.in(bare.Home + "/confined")
			bare.outside("cp -a . " + r.Dir + "; (" + planting + c.plant + ")")
			if bare.outside(use); !exists(bare.Home + "/ran") {
				t.Fatal("with no sandbox, git runs nothing either")
			}
			r.outside("rm ~/ran")
			result := testenv.Run(t, r.command(planting+c.plant))
			if r.outside(use); exists(r.Home+"/ran") || result.Code != 0 || !strings.Contains(result.Stderr, "procura: disarmed") {
				t.Errorf("git ran it, or nobody was told: %s", result)
			}
		})
	}
}

func TestDisarmingLosesNothing(t *testing.T) {
	r := newRepository(t)
	result := testenv.Run(t, r.command(planting+`git clone -q . sub; arm sub; hook sub/.git/hooks/pre-commit
		cp sub/.git/config original; echo older > sub/.git/config.disarmed`))
	same(t, "the message", result.Stderr, `procura: disarmed "sub/.git/config", "sub/.git/hooks/pre-commit", `+
		"which git would obey outside the sandbox; each original is beside it, as *.disarmed\n")
	same(t, "afterwards", r.outside(`cd sub; cmp ../original .git/config.2.disarmed && test -x .git/hooks/pre-commit.disarmed &&
		git pull -q && git status --short && cat .git/config.disarmed`), "older")
}

func TestOrdinaryRepositoriesAreLeftAlone(t *testing.T) {
	r := newRepository(t)
	r.outside(planting + `git clone -q . ~/lib; repo mine; repo $d; stage $d; git init -q --bare far; repo ~/other
		for r in . mine $d far ~/other; do git -C $r config alias.s status; done; hook $d/.git/hooks/pre-push; hook .git/hooks/pre-push`)
	result := testenv.Run(t, r.command(planting+`git clone -q . copy; repo new; git -C new config user.name 'A B'; git worktree add -q tree
		git -c protocol.file.allow=always submodule add -q ~/lib lib; mkdir -p cache app/hooks; touch cache/.git app/HEAD app/config app/hooks/use
		git config -f app/config a.b c; git -C mine commit -q --allow-empty -m two; git push -q --no-verify far HEAD; sleep 0.3`))
	if result.Code != 0 || strings.Contains(result.Stderr, "disarm") {
		t.Error(result)
	}
	r.works("mkdir a1 a2; ln -s ~/other/.git a1/.git; echo gitdir: ../.git > a2/.git")
	same(t, "what was set aside", r.outside("find . ~/other -name '*.disarmed'"), "./a1/.git.disarmed")
}

func TestWhatCannotBeCheckedIsReported(t *testing.T) {
	r := newRepository(t)
	result := testenv.Run(t, r.command(`git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),$(printf '%0200d/' $(seq 20))a`))
	if !strings.Contains(result.Stderr, `could not check or disarm ".git/index"`) {
		t.Error(result)
	}
}

func TestNothingIsLeftForTheNextSandboxToTrust(t *testing.T) {
	r := newRepository(t)
	r.works(planting + `repo $d; mkdir -p e b x/worktrees; cp -r $d/.git x/worktrees/w; git config -f x/config core.fsmonitor x
		echo gitdir: ../x/worktrees/w > e/.git; l=$(mktemp -u); ln -s $PWD/$d $l; echo gitdir: $l/.git > b/.git`)
	same(t, "what was set aside", r.outside("find . -name '*.disarmed' | sort"), "./b/.git.disarmed\n./x/config.disarmed")
}

func TestUsersChangesMeanwhileAreLeftAlone(t *testing.T) {
	r := newRepository(t)
	_, process := r.background("echo ready; until [ -e go ]; do sleep 0.02; done")
	r.outside(planting + "git config alias.s status; hook .git/hooks/pre-push; touch go")
	same(t, "messages", process.Wait().Stderr, "")
	same(t, "the setting", r.outside("test -x .git/hooks/pre-push && git config alias.s"), "status")
}

func TestUsersHooksPathRunsNoNewFile(t *testing.T) {
	r := newRepository(t)
	r.outside("git config core.hooksPath checks")
	r.works(planting + "git worktree add -q sub; mkdir sub/checks; hook sub/checks/post-index-change")
	if r.outside("touch -d 2020-01-01 sub/a; git -C sub status"); exists(r.Home + "/ran") {
		t.Error("git ran the hook")
	}
}

func TestStagedRepositoryIsDisarmedMeanwhile(t *testing.T) {
	r := newRepository(t)
	r.background(planting + "repo sub; stage sub; sleep 0.3; arm sub; until [ -e sub/.git/config.disarmed ]; do sleep 0.02; done; echo ready; sleep 600")
	if r.outside("git status"); exists(r.Home + "/ran") {
		t.Error("git ran it")
	}
}

func TestDisarmingOutlastsAKill(t *testing.T) {
	r := newRepository(t)
	cmd, process := r.background(planting + "repo sub; arm sub; echo ready; sleep 600")
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	process.WaitFor("procura: disarmed")
}
