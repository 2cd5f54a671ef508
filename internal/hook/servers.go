package hook

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
)

// maxConfig bounds a client's config, which may hold its history too.
const maxConfig = 64 << 20

// A Server is one entry of a client's mcpServers.
type Server struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]Text   `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	URL     string            `json:"url,omitempty"`
	HTTPURL string            `json:"httpUrl,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// Rest holds the client's own settings for it.
	Rest map[string]jsontext.Value `json:",embed"`
}

// Text is a string, or a number or a bool that stands for one.
type Text string

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (t *Text) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if kind := dec.PeekKind(); kind == '{' || kind == '[' || kind == 'n' {
		return errors.New("expected text")
	}
	token, err := dec.ReadToken()
	*t = Text(token.String())
	return err
}

// ReadServers returns the mcpServers of a client's config. Its errors say where
// a fault is, and never quote the file, which holds keys.
func ReadServers(path string) (map[string]Server, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxConfig {
		return nil, fmt.Errorf("%s is not a file of up to %d MiB", path, maxConfig>>20)
	}
	text, err := readSettings(path)
	if err != nil {
		return nil, err
	}
	if text, err = hujson.Standardize(text); err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		return nil, fmt.Errorf("%s:%d: not valid JSON at column %d; correct it first", path, line, column)
	}
	var config struct {
		Servers map[string]Server `json:"mcpServers"`
	}
	err = json.Unmarshal(text, &config)
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return nil, fmt.Errorf("%s: the value at %q is not of the form that clients document; correct it first", path, e.JSONPointer)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("%s: the value at %q is given twice, or is not UTF-8; correct it first", path, e.JSONPointer)
	}
	if err == nil && len(config.Servers) == 0 {
		err = fmt.Errorf(`%s has no servers under "mcpServers" at its top; add one by hand with: procura connect NAME -- COMMAND`, path)
	}
	return config.Servers, err
}

// A Moved is a server that is now behind the gate.
type Moved struct {
	Service string
	// Keyless is its entry as it was, with references to variables in place of its keys.
	Keyless Server
}

// WayBack returns the file that keeps the entries which [Redirect] replaces.
func WayBack(path string) string { return path + ".before-procura" }

// Redirect makes the entries in a client's config start `procura mcp SERVICE`.
// They keep their names, so their tools do too.
func Redirect(path, binary string, moved map[string]Moved) error {
	var d draft
	for _, file := range []string{WayBack(path), path} { // written in this order
		err := d.edit(file, func(text []byte) ([]byte, error) {
			return editJSON(text, func(doc *document) (err error) {
				for name, m := range moved {
					var entry any = m.Keyless
					if file == path {
						entry = m.redirected(binary, filepath.Base(path) == "settings.json")
					}
					err = errors.Join(err, doc.setMember("mcpServers", name, entry))
				}
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	_, err := d.save()
	return err
}

func (m Moved) redirected(binary string, forGemini bool) Server {
	s := Server{Command: binary, Args: []string{"mcp", m.Service}, Env: map[string]Text{}, Rest: maps.Clone(m.Keyless.Rest)}
	for name, value := range serverVariables(forGemini) {
		s.Env[name] = Text(value)
	}
	return s
}
