package hook

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"
)

// serverName is what clients know `procura mcp` as.
const serverName = "procura"

// Gemini CLI keeps PROCURA_TOKEN from its servers, which would then call as the
// user. It does fill in this value, and the backslash keeps a token that is not
// set from turning into an empty one. Other clients leave it as it is.
const (
	PassedVariable = "PROCURA_PASSED"
	PassedValue    = `\$PROCURA_TOKEN`
)

// PassedToken returns the token that a client has passed on in place of PROCURA_TOKEN.
func PassedToken() (token string, passed bool) {
	value := os.Getenv(PassedVariable)
	return strings.TrimPrefix(value, `\`), value != "" && !strings.Contains(value, "$")
}

// serverVariables returns the variables that say where this gate is, and who
// calls. Clients pass few of their own on to a server.
func serverVariables(forGemini bool) map[string]string {
	env := map[string]string{}
	if forGemini {
		env[PassedVariable] = PassedValue
	}
	for _, name := range []string{"PROCURA_HOME", "PROCURA_KEY_FILE"} {
		if path, err := filepath.Abs(os.Getenv(name)); err == nil && os.Getenv(name) != "" {
			env[name] = path
		}
	}
	return env
}

// editServer registers `procura mcp` with the client.
func (s Setup) editServer(d *draft) error {
	file, list, env := s.hookFile(), "mcpServers", "env"
	ours := object{"command": s.Binary, "args": []string{"mcp"}}
	switch s.Client {
	case Codex:
		return d.edit(s.codexConfig(), s.editCodexServer)
	case Claude:
		file = filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), s.Home), ".claude.json")
	case OpenCode:
		file, list, env = filepath.Join(s.Dir(), "opencode.json"), "mcp", "environment"
		if _, err := os.Stat(file + "c"); err == nil {
			file += "c"
		}
		ours = object{"type": "local", "command": []string{s.Binary, "mcp"}}
	}
	return d.edit(file, func(text []byte) ([]byte, error) {
		return editJSON(text, func(doc *document) error {
			if !s.Remove {
				old := memberOf(memberOf(hujson.Value{Value: doc.root}, list), serverName)
				return doc.setMember(list, serverName, s.merged(old, ours, env))
			}
			servers, err := child[*hujson.Object](doc, doc.root, 1, list, nil)
			if servers != nil && indexOf(servers, serverName) >= 0 {
				servers.Members[indexOf(servers, serverName)].Value.Value = &hujson.Object{}
				removeIfEmpty(servers, serverName)
				removeIfEmpty(doc.root, list)
			}
			return err
		})
	})
}

// merged keeps what the person has added to the server's entry, whose variables
// are under env. Without a token that they gave it, it would call as them.
func (s Setup) merged(old hujson.Value, ours object, env string) object {
	entry, variables := membersOf(old), membersOf(memberOf(old, env))
	if entry["command"] == nil { // a URL's settings do not fit a program
		clear(entry)
	}
	delete(variables, "PROCURA_HOME")
	delete(variables, "PROCURA_KEY_FILE")
	for name, value := range serverVariables(s.Client == Gemini) {
		variables[name] = value
	}
	maps.Copy(entry, ours)
	entry[env] = variables
	return entry
}
