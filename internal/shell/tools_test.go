package shell

import "testing"

func TestToolCases(t *testing.T) {
	env := newEnv(t)
	put(t, env.Project+"/package.json", "{}")
	for _, want := range outcomes {
		for _, command := range cases(t, "tools/"+want) {
			expect(t, env, command, want)
		}
	}
}

// Each command is a read, until a file of the project makes it run code, fetch something or show a key.
func TestFilesThatMakeAToolDoMore(t *testing.T) {
	const scripts, fsmonitor = `{"scripts": {"list": "./x"}}`, "[core]\nfsmonitor = ./x"
	for _, c := range []struct{ file, text, command, want string }{
		{".git/config", "[alias]\nwhatchanged = !./x", "git whatchanged", "confinable"},
		{".git/config", "[alias]\nlfs = !./x", "git lfs --version", "confinable"},
		{".git/config", "[man \"x\"]\ncmd = ./x", "git log --help", "confinable"},
		{".git/config", fsmonitor, "go list .", "confinable"},
		{".git/config", fsmonitor, "go doc example.com/cmd", "confinable"},
		{".git/config", fsmonitor, "pip freeze", "confinable"},
		{".git/config", "[remote \"origin\"]\nurl = https://dev:hunter2hunter2@example.com/a", "pip freeze", "asks"},
		{".hg/hgrc", "[hooks]\npre-status = ./x", "go list .", "confinable"},
		{"go.mod", "toolchain go1.26.1", "go version", "free"},
		{".tool-versions", "python path:./x", "python3 -V", "confinable"},
		{".poetry/plugins/a.pth", "import x", "poetry --version", "confinable"},
		{"package.json", scripts, "yarn list", "confinable"},
		{"package.json", `{"pnpm": {"configDependencies": {}}}`, "pnpm ls", "confinable"},
		{"package.yaml", "packageManager: pnpm@9.0.0", "pnpm -v", "confinable"},
		{"pnpm-workspace.yaml", "configDependencies: {}", "pnpm -v", "confinable"},
		{".npmrc", "npm-path=./x", "pnpm prefix", "confinable"},
		{".npmrc", "use-node-version=18.0.0", "pnpm ls", "confinable"},
		{".npmrc", "logs-dir=src", "npm ls", "confinable"},
		{".npmrc", "cache=src", "npm ls", "confinable"},
		{"rust-toolchain", "/x", "rustc -V", "confinable"},
		{"rust-toolchain.toml", `channel = "1.70.0"`, "rustup show", "free"},
		{"rust-toolchain.toml", `channel = "/x"`, "rustup show", "confinable"},
		{".cargo/config.toml", `rustflags = ["--print", "cfg=out"]`, "cargo tree", "confinable"},
		{"compose.yaml", "include: [https://example.com/a.git]", "docker compose ps", "confinable"},
		{"docker-compose.yml", "extends: {file: https://example.com/a.git}", "docker-compose ps", "confinable"},
	} {
		t.Run(c.command, func(t *testing.T) {
			env := newEnv(t)
			expect(t, env, c.command, "free")
			put(t, env.Project+"/"+c.file, c.text)
			expect(t, env, c.command, c.want)
		})
	}
}
