package shell

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func withVariables(env Env, variables map[string]string) Env {
	env.Getenv = func(name string) string { return variables[name] }
	return env
}

func TestInheritedVariablesAreJudgedByTheirValues(t *testing.T) {
	env := withVariables(newEnv(t), map[string]string{"SRC": "src", "ACTION": "-delete", "HIDDEN": ".env", "SHELL": "/bin/bash"})
	for command, want := range map[string]string{
		`find $SRC -name $pattern`:               "free",
		`find $1 -mtime +$days`:                  "free",
		`cat "docs/$file"`:                       "free",
		`find "$unset" -name "*.txt" | xargs wc`: "free",
		`ps -ef | grep $0`:                       "free",
		`sed "${line}q;d" README.md`:             "free",
		`for path in src; do ls $path; done`:     "free",
		`find . $ACTION`:                         "confinable",
		`cat $HIDDEN`:                            "confinable",
		`cat $unset/etc/shadow`:                  "confinable",
		`$program`:                               "confinable",
		`sh -c "$script"`:                        "confinable",
		`rm -rf $unset/*`:                        "asks",
		`echo $API_TOKEN`:                        "asks",

		`echo -delete; find . $_`:                     "confinable",
		`[[ -delete =~ .* ]]; find . $BASH_REMATCH`:   "confinable",
		`echo -delete | { read -pend x; find . $x; }`: "confinable",
		`cat docs/a.md | xargs sh -c 'find . $2'`:     "confinable",
	} {
		expect(t, env, command, want)
	}
}

func TestKnownVariablesLoosenNoCase(t *testing.T) {
	env := withVariables(newEnv(t), nil)
	for _, want := range []string{"asks", "blocked"} {
		for _, command := range cases(t, want) {
			expect(t, env, command, want)
		}
	}
}

func TestMovedSettingsAreProtected(t *testing.T) {
	env := newEnv(t)
	if err := os.Symlink("other", env.Home+"/link"); err != nil {
		t.Fatal(err)
	}
	env = withVariables(env, map[string]string{"CLAUDE_CONFIG_DIR": env.Home + "/link", "CODEX_HOME": env.Project + "/cx", "GEMINI_CLI_HOME": "/opt/g", "XDG_CONFIG_HOME": "/opt/x"})
	for _, command := range []string{"echo > ~/other/settings.json", "rm -r ~/other", "rm cx/hooks.json", "echo > /opt/g/.gemini/settings.json", "rm /opt/x/opencode/plugins/procura.js"} {
		expect(t, env, command, "blocked")
	}
	expect(t, env, "cat cx/auth.json", "asks")
	if hidden := CredentialPaths("/h", nil); !slices.Contains(hidden, "/run/secrets") || !slices.Contains(hidden, "/etc/shadow") {
		t.Errorf("the system's credentials are not among %v", hidden)
	}
}

func TestGrantAndRevokeAreTheAgentsWithAToken(t *testing.T) {
	env := newEnv(t)
	for command, want := range map[string]string{
		"procura grant --agent helper --scope a:read": "free",
		"procura revoke cred_1":                       "free",
		"procura grant --user ana --agent a":          "blocked",
		"procura grant --local":                       "blocked",
		"procura grant --us$(cat docs/a.md) ana":      "blocked",
		"env -u PROCURA_TOKEN procura revoke cred_1":  "blocked",
	} {
		expect(t, withVariables(env, map[string]string{"PROCURA_TOKEN": "t"}), command, want)
		expect(t, withVariables(env, nil), command, "blocked")
	}
}

func TestASearchThatMeetsCredentialsSaysSo(t *testing.T) {
	env := newEnv(t)
	env.Rules.Free = []string{"grep"}
	for _, command := range []string{"grep -r KEY .", "touch x; grep -r KEY ."} {
		if v := Classify(command, env); !v.Confinable || !strings.HasPrefix(v.Reason, "reads credentials (.env)") {
			t.Errorf("%s: %+v", command, v)
		}
	}
	put(t, env.Home+"/other/.env", "")
	expect(t, env, "grep -r KEY ../other", "asks")
}
