package hook

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"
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
	file, list := s.hookFile(), "mcpServers"
	entry := object{"command": s.Binary, "args": []string{"mcp"}, "env": serverVariables(s.Client == Gemini)}
	switch s.Client {
	case Codex:
		return d.edit(s.codexConfig(), s.editCodexServer)
	case Claude:
		file = filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), s.Home), ".claude.json")
	case OpenCode:
		file, list = filepath.Join(s.Dir(), "opencode.json"), "mcp"
		if _, err := os.Stat(file + "c"); err == nil {
			file += "c"
		}
		entry = object{"type": "local", "command": []string{s.Binary, "mcp"}, "environment": serverVariables(false)}
	}
	return d.edit(file, func(text []byte) ([]byte, error) {
		return editJSON(text, func(doc *document) error {
			if !s.Remove {
				return doc.setMember(list, serverName, entry)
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

// setMember sets one member of the top-level object named list.
func (d *document) setMember(list, name string, value any) error {
	members, err := child(d, d.root, 1, list, &hujson.Object{})
	if err == nil {
		_, err = child(d, members, 2, name, &hujson.Object{})
	}
	if err != nil {
		return err
	}
	if member := &members.Members[indexOf(members, name)].Value; !sameJSON(*member, value) {
		member.Value, err = d.encode(value, 2)
	}
	return err
}

func (s Setup) editCodexServer(text []byte) ([]byte, error) {
	const header = "[mcp_servers." + serverName + "]"
	command, err := json.Marshal(s.Binary) // a JSON string is a TOML string
	if err != nil {
		return nil, err
	}
	lines := []string{
		header, "command = " + string(command), `args = ["mcp"]`, "tool_timeout_sec = 600",
		`env_vars = ["PROCURA_TOKEN", "PROCURA_URL", "PROCURA_HOME", "PROCURA_KEY_FILE", "PROCURA_DATABASE_URL", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"]`,
	}
	if !s.Remove && !slices.ContainsFunc(lines, func(line string) bool { return !bytes.Contains(text, []byte(line)) }) {
		return text, nil
	}
	if text = withoutTable(text, header); !s.Remove {
		text = withTable(text, lines...)
	}
	if toml.Unmarshal(text, new(object)) != nil {
		return nil, errors.New("correct its TOML first, and write each of its mcp_servers as a table of its own")
	}
	return text, nil
}
