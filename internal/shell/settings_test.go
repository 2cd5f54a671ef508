package shell

import (
	"os"
	"testing"
)

func TestKeysTypedIntoSettings(t *testing.T) {
	const key = "made-up-4f9a2c"
	for _, c := range []struct{ file, text, want string }{
		{".mcp.json", `{"mcpServers": {"a": {"env": {"A_TOKEN": "` + key + `"}}}}`, "asks"},
		{".cursor/mcp.json", `{"a": {"headers": {"Authorization": "Bearer ` + key + `"}}}`, "asks"},
		{".claude/settings.local.json", "\xff\xfe\"\x00A\x00_\x00K\x00E\x00Y\x00\"\x00:\x00\"\x00x\x001\x00\"\x00", "asks"},
		{"../.codex/config.toml", "experimental_bearer_token = '" + key + "'\r\n", "asks"},
		{"../.config/opencode/opencode.jsonc", `{"options": {"apiKey": "` + key + `"}}`, "asks"},
		{"../moved/settings.json", `{"env": {"ANTHROPIC_API_KEY": "` + key + `"}}`, "asks"},
		{"../.zshrc", "export NPM_TOKEN=" + key, "asks"},

		{".mcp.json", `{"a": {"env": {"A_TOKEN": "${A_TOKEN}", "PORT": "1"}, "headers": {"Authorization": "Bearer ${A}"}}}`, "free"},
		{"opencode.json", `{"apiKey": "{env:A}", "headers": {"Authorization": "Bearer {env:B}"}}`, "free"},
		{"../.claude/settings.json", `{"env": {"MAX_THINKING_TOKENS": "9"}, "apiKeyHelper": "a.sh", "allow": ["Bash(ls:*)"]}`, "free"},
		{"../.codex/config.toml", `env_vars = ["PROCURA_TOKEN", "PROCURA_KEY_FILE"]` + "\nbearer_token_env_var = \"A_TOKEN\"", "free"},
		{"../.gemini/settings.json", `{"env": {"PROCURA_PASSED": "\\$PROCURA_TOKEN", "PROCURA_KEY_FILE": "/a"}}`, "free"},
		{"../.zshrc", "export NPM_TOKEN=$(pass npm)", "free"},
		{"fixture.json", `{"token": "` + key + `"}`, "free"},
	} {
		env := newEnv(t)
		env = withVariables(env, map[string]string{"CLAUDE_CONFIG_DIR": env.Home + "/moved"})
		put(t, env.Project+"/"+c.file, c.text)
		if err := os.Symlink(c.file, env.Project+"/alias"); err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{c.file, "alias"} {
			expect(t, env, "jq . "+name, c.want)
			if v := ClassifyFile(name, false, env); outcome(v) != c.want {
				t.Errorf("reading %s, which holds %q: %+v, want %s", name, c.text, v, c.want)
			}
		}
	}
}

func TestASearchMeetsKeysInSettings(t *testing.T) {
	env := newEnv(t)
	put(t, env.Project+"/docs/.mcp.json", `{"A_TOKEN": "made-up-4f9a2c"}`)
	expect(t, env, "grep -r A docs", "asks")
	expect(t, env, "grep -r A docs --exclude=.mcp.json", "free")
	expect(t, env, "rg A docs", "free")
}

func TestATokenInARemotesAddress(t *testing.T) {
	env := newEnv(t)
	for address, want := range map[string]string{"git@example.com:a.git": "free", "https://ana:made-up-4f9a2c@example.com/a.git": "asks"} {
		put(t, env.Project+"/.git/config", "[remote \"origin\"]\n\turl = "+address)
		for _, command := range []string{"git remote -v", "git remote get-url origin", "git config -l", "git var -l", "git config --get remote.origin.url", "cat .git/config"} {
			expect(t, env, command, want)
		}
		expect(t, env, "git remote; git config user.name; git status", "free")
	}
}

func TestCargoWritesALockFileThatIsMissing(t *testing.T) {
	env := newEnv(t)
	put(t, env.Project+"/src/Cargo.toml", "")
	expect(t, env, "cd src && cargo tree", "confinable")
	expect(t, env, "cd src && cargo metadata --no-deps", "free")
	put(t, env.Project+"/Cargo.lock", "")
	expect(t, env, "cd src && cargo tree", "free")
}
