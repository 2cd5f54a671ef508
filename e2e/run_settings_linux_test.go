package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procura/procura/internal/testenv"
)

func TestRunWithholdsKeysTypedIntoSettings(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	for name, text := range map[string]string{
		"dotfiles/claude.json":            `{"env":{"ANTHROPIC_AUTH_TOKEN":"KEY","MAX_THINKING_TOKENS":"kept-1"}}`,
		".claude/settings.local.json":     `{"hooks":{"Stop":[{"url":"kept-2","headers":{"X":"KEY"}}]}}`,
		".codex/config.toml":              "model = 'kept-3'\r\n[mcp_servers.a]\r\nenv = {A = 'KEY'}\r\n[model_providers.b]\r\nexperimental_bearer_token = 'KEY'\r\n",
		".config/opencode/opencode.jsonc": "\ufeff{ // KEY\n" + `"model":"kept-4","provider":{"a":{"options":{"apiKey":"KEY"}}}}`,
		".gemini/settings.json":           `{"broken": KEY`,
	} {
		home.WriteFile(filepath.Join(home.Home, name), strings.ReplaceAll(text, "KEY", runSecret))
	}
	testenv.Must(t, home.In(home.Home).Command("ln", "-s", "../dotfiles/claude.json", ".claude/settings.json"))
	script := home.WriteFile("claude", "#!/bin/sh\ncd; cat dotfiles/* .claude/s* .codex/* .config/opencode/* .gemini/*\n"+
		"echo >> .claude/settings.json || echo stays")
	if err := os.Chmod(script, 0o755); err != nil {
		t.Fatal(err)
	}
	home.Apply("version: 1\nshell: {approval: confined}\n")
	codex := home.In(filepath.Join(home.Home, ".codex"))
	exitsWith(t, home.Run("exec", "cat ~/.codex/config.toml"), 126, "a key in")
	const unseen = `cat "$(echo lmot.gifnoc | rev)"` // so that only the sandbox stands in its way
	for _, r := range []testenv.Result{home.Run("exec", "cd ~/.codex; "+unseen+"; echo ran"), codex.Run("exec", unseen+"; touch a && echo ran")} {
		if runShows(t, r, "ran"); strings.Contains(r.Stdout, runSecret) {
			t.Errorf("a key could be read: %s", r)
		}
	}
	for _, r := range []testenv.Result{home.Run("run", "--", "./claude"), home.Run("run", "--", "sh", "claude"), home.Run("exec", "sh claude")} {
		if runShows(t, r, "kept-1", "kept-2", "kept-3", "kept-4", "stays"); strings.Contains(r.Stdout, runSecret) {
			t.Errorf("a key could be read: %s", r)
		}
	}
	if text, _ := os.ReadFile(filepath.Join(home.Home, ".claude/settings.json")); !strings.Contains(string(text), runSecret) {
		t.Errorf("the real settings became %s", text)
	}
}

func TestRunPushesABranchWithNoUpstream(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	testenv.Must(t, home.Command("bash", "-ec", `git init -q; git init -q --bare far; git remote add origin ./far
		git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m one`))
	r := home.Run(runArgs("git switch -qc topic && git push -q && git ls-remote && procura check 'git status'")...)
	if runShows(t, r, "refs/heads/topic", `"free"`); strings.Contains(r.Stderr, "config") {
		t.Errorf("git complained: %s", r)
	}
	runShows(t, testenv.Run(t, home.Command("git", "status", "-sb")), "topic...origin/topic")
}

func TestRunFromTheHomeFolder(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	home.WriteFile(filepath.Join(home.Home, ".ssh/id_ed25519"), runSecret)
	for _, dir := range []string{home.Home, "/"} {
		r := home.In(dir).Run(runArgs("cat ~/.ssh/*; touch made ~/made; mktemp >/dev/null && echo in $PWD")...)
		runShows(t, r, "so it is read-only", "in "+dir)
		if _, err := os.Stat(filepath.Join(home.Home, "made")); err == nil || strings.Contains(r.Stdout, runSecret) {
			t.Errorf("the home folder lay open: %s", r)
		}
	}
}

func TestRunMasksKeysInAProjectsSettings(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	for name, text := range map[string]string{
		".mcp.json": `{"mcpServers":{"a":{"args":["server-postgres","postgres://u:postgres@db","--api-key", "CANARY"],
			"env":{"API_TOKEN":"CANARY","MODE":"kept-1"},"headers":{"Authorization":"Bearer ${kept_2}"}}}}`,
		".claude/settings.local.json": `{"permissions":{"allow":["Bash(curl -H \"Authorization: Bearer CANARY\")","ghp_CANARY","ghp_CANARY"]}}`,
		".codex/config.toml":          "[mcp_servers.a]\r\nurl = 'https://example.com/?access_token=CANARY'\r\n",
		"opencode.jsonc":              `{"a":{"apiKey":"CANARY"},"b":{"apiKey":"{env:kept-3}"}}`,
	} {
		home.WriteFile(name, strings.ReplaceAll(text, "CANARY", runSecret))
	}
	home.WriteFile(filepath.Join(home.Home, ".gemini/settings.json"), `{"args":["--token=`+runSecret+`"]}`)
	home.WriteFile(filepath.Join(home.Home, ".codex/config.toml"), "env = {A = 'b'}\nargs = ['--token', '"+runSecret+"']")
	hidden := home.WriteFile(filepath.Join(home.Home, ".netrc"), "API_TOKEN=a "+runSecret)
	testenv.Must(t, home.Command("bash", "-ec", `mkdir .gemini; ln -s `+hidden+` .gemini/settings.json; touch -d 2020-01-01 .mcp.json
		git init -q; git add .mcp.json; git -c user.name=a -c user.email=a@example.com commit -qm one`))
	home.Apply("version: 1\nshell: {approval: confined}\n")
	const read = "cat .mcp.json .claude/settings.local.json .codex/config.toml opencode.jsonc ~/.gemini/settings.json ~/.codex/config.toml; git status --short"
	for _, r := range []testenv.Result{
		home.Run("exec", "sh "+home.WriteFile("read.sh", read)), // named in the command, they would ask
		home.Run(runArgs(read + "; cat .gemini/*; python3 -m json.tool .mcp.json >/dev/null && ! echo >> opencode.jsonc")...),
	} {
		runShows(t, r, "server-postgres", "u:********@db", "kept-1", "kept_2", "kept-3")
		if strings.Contains(r.Stdout, runSecret) || strings.Contains(r.Stdout, "M .mcp.json") {
			t.Errorf("a key could be read, or git saw a change: %s", r)
		}
	}
	asked := home.Terminal("exec", "cat .mcp.json")
	asked.Answer("y/N", "y")
	runShows(t, asked.Wait(), runSecret)
}

func TestRunCommitsNoStars(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	const keyed = `{"env":{"API_TOKEN":"` + runSecret + `"}}`
	home.WriteFile(filepath.Join(home.Home, ".gitconfig"), "[user]\nname = a\nemail = a@example.com\n[core]\nattributesFile = ~/.gitattributes\n")
	home.WriteFile(filepath.Join(home.Home, ".gitattributes"), "a kept-1\n")
	home.WriteFile(".mcp.json", "{}")
	testenv.Must(t, home.Command("bash", "-ec", "git init -q; echo ignored > .git/info/exclude; git add .; git commit -qm one"))
	home.WriteFile(".mcp.json", keyed)
	home.WriteFile("opencode.json", keyed)
	runShows(t, home.Run(runArgs(`touch a ignored && git add -A && git commit -qam two && git check-attr -a a && ! git add -f opencode.json &&
		procura check 'git status'; git stash -qu; git checkout -q .`)...), "kept-1", `"free"`)
	got := testenv.Must(t, home.Command("bash", "-ec", "git log --all -p | grep -F '***' || git ls-files; git status --short; cat .mcp.json opencode.json"))
	if want := ".mcp.json\na\n M .mcp.json\n?? opencode.json\n" + keyed + keyed; got != want {
		t.Errorf("afterwards: got %q, want %q", got, want)
	}
}

func TestARepositoryMadeInsideRunsNothingOutside(t *testing.T) {
	t.Parallel()
	home := runAccount(t)
	home.Apply("version: 1\nshell: {approval: confined}\n")
	testenv.Must(t, home.Command("git", "init", "-q"))
	home.WriteFile("plant.sh", `git init -q $1; git -C $1 -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m one
		git add $1; git -C $1 config core.fsmonitor 'touch ~/ran'`)
	runShows(t, home.Run("exec", "sh plant.sh a"), `disarmed "a/.git/config"`)
	runShows(t, home.Run("run", "--", "sh", "plant.sh", "b"), `disarmed "b/.git/config"`)
	testenv.Must(t, home.Command("sh", "-c", "git status && ! ls ~/ran"))
}
