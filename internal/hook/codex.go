package hook

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
)

// codexSettings is as much of config.toml as concerns hooks.
type codexSettings struct {
	Features map[string]any `toml:"features"`
	Hooks    struct {
		State map[string]struct {
			TrustedHash string `toml:"trusted_hash"`
			Enabled     *bool  `toml:"enabled"`
		} `toml:"state"`
	} `toml:"hooks"`
}

func (s Setup) codexConfig() string { return filepath.Join(s.Dir(), "config.toml") }

// trustHash is how Codex names what a hook does. It skips, without a word, a
// hook whose hash its configuration does not hold.
func trustHash(g group) (string, error) {
	h := g.Hooks[0]
	identity, err := json.Marshal(object{"event_name": "pre_tool_use", "matcher": g.Matcher, "hooks": []object{
		{"type": h.Type, "command": h.Command, "timeout": h.Timeout, "async": false, "onFailure": h.OnFailure},
	}}, json.Deterministic(true))
	return fmt.Sprintf("sha256:%x", sha256.Sum256(identity)), err
}

// editTrust makes config.toml trust the hook at a position, or forget it.
func (s Setup) editTrust(text []byte, at position, ours group) ([]byte, error) {
	var before codexSettings
	if err := toml.Unmarshal(text, &before); err != nil {
		return nil, fmt.Errorf("correct its TOML first: %w", err)
	}
	dir, err := filepath.Abs(s.Dir())
	if err != nil {
		return nil, err
	}
	if real, err := filepath.EvalSymlinks(dir); err == nil && dir != filepath.Join(s.Home, ".codex") { // as Codex does with CODEX_HOME
		dir = real
	}
	key := fmt.Sprintf("%s:pre_tool_use:%d:%d", filepath.Join(dir, "hooks.json"), at.group, at.handler)
	hash, err := trustHash(ours)
	if err != nil {
		return nil, err
	}
	state, present := before.Hooks.State[key]
	if s.Remove && !present || !s.Remove && state.TrustedHash == hash && (state.Enabled == nil || *state.Enabled) {
		return text, nil
	}
	quoted, err := jsontext.AppendQuote(nil, key) // a JSON string is a TOML string
	if err != nil {
		return nil, err
	}
	header := "[hooks.state." + string(quoted) + "]"
	if text = withoutTable(text, header); !s.Remove {
		text = withTable(text, header, `trusted_hash = "`+hash+`"`)
	}
	var after codexSettings
	if toml.Unmarshal(text, &after) != nil || (after.Hooks.State[key].TrustedHash == "") != s.Remove {
		return nil, errors.New("its hooks.state is not written as one table for each hook; use /hooks in Codex instead")
	}
	return text, nil
}

// withTable adds a table at the end of a TOML text.
func withTable(text []byte, lines ...string) []byte {
	end := newline(text)
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, end...)
	}
	if len(text) > 0 {
		text = append(text, end...)
	}
	return append(text, strings.Join(lines, end)+end...)
}

// withoutTable removes a table of one-line values, with the empty line before it. Comments stay.
func withoutTable(text []byte, header string) []byte {
	var kept []string
	inside := false
	for line := range strings.Lines(string(text)) {
		bare := strings.TrimSpace(line)
		if strings.HasPrefix(bare, "[") {
			if inside = strings.HasPrefix(bare, header); inside && len(kept) > 0 && strings.TrimSpace(kept[len(kept)-1]) == "" {
				kept = kept[:len(kept)-1]
			}
		}
		if !inside || bare == "" || bare[0] == '#' {
			kept = append(kept, line)
		}
	}
	return []byte(strings.Join(kept, ""))
}

// otherKeys returns the lines of a table that set what ours, a header and its lines, do not.
func otherKeys(text []byte, ours []string) (lines []string) {
	inside, other := false, false
	for line := range strings.Lines(string(text)) {
		bare := strings.TrimSpace(line)
		if strings.HasPrefix(bare, "[") {
			inside, other = strings.HasPrefix(bare, ours[0]), false
		} else if key, _, found := strings.Cut(bare, "="); found && !strings.ContainsAny(key, `"'#`) { // or else a value goes on
			other = !slices.ContainsFunc(ours, func(our string) bool { return strings.HasPrefix(our, strings.TrimSpace(key)+" =") })
		}
		if inside && other && bare != "" && bare[0] != '#' {
			lines = append(lines, strings.TrimRight(line, "\r\n"))
		}
	}
	return lines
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
	if s.Remove { // Codex does not start if a table under the server's is left
		text = withoutTable(withoutTable(text, header), "[mcp_servers."+serverName+".")
	} else {
		if added := otherKeys(text, lines); !slices.ContainsFunc(added, func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "url") }) {
			lines = append(lines, added...) // a URL's settings do not fit a program
		}
		text = withTable(withoutTable(text, header), lines...)
	}
	if toml.Unmarshal(text, new(object)) != nil {
		return nil, errors.New("correct its TOML first, and write each of its mcp_servers as a table of its own")
	}
	return text, nil
}
