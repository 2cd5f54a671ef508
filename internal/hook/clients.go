package hook

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Client is a coding agent, by the name of its program.
type Client string

// The clients.
const (
	Claude   Client = "claude"
	Codex    Client = "codex"
	Gemini   Client = "gemini"
	OpenCode Client = "opencode"
)

// Clients lists them.
func Clients() []Client { return []Client{Claude, Codex, Gemini, OpenCode} }

// A kind says what a tool does.
type kind int

const (
	other          kind = iota
	command             // runs bash
	foreignCommand      // runs another shell
	read                // reads one file
	list                // lists names under a folder
	search              // reads the files under a folder
	write
	patch // writes the files that a patch names
)

// A tool's subject is the member of its input that holds the command, path or
// patch. Its detail holds a command's folder, or a search's pattern of names.
type tool struct {
	client          Client
	name            string
	kind            kind
	subject, detail string
}

var tools = []tool{
	{Claude, "Bash", command, "command", ""},
	{Claude, "Monitor", command, "command", ""},
	{Claude, "PowerShell", foreignCommand, "command", ""},
	{Claude, "Read", read, "file_path", ""},
	{Claude, "Glob", list, "path", ""},
	{Claude, "Grep", search, "path", "glob"},
	{Claude, "Write", write, "file_path", ""},
	{Claude, "Edit", write, "file_path", ""},
	{Claude, "MultiEdit", write, "file_path", ""},
	{Claude, "NotebookEdit", write, "notebook_path", ""},

	{Codex, "Bash", command, "command", ""},
	{Codex, "view_image", read, "path", ""},
	{Codex, "apply_patch", patch, "command", ""},

	{Gemini, "run_shell_command", command, "command", "dir_path"},
	{Gemini, "read_file", read, "file_path", ""},
	{Gemini, "list_directory", list, "dir_path", ""},
	{Gemini, "glob", list, "dir_path", ""},
	{Gemini, "grep_search", search, "dir_path", "include_pattern"},
	{Gemini, "write_file", write, "file_path", ""},
	{Gemini, "replace", write, "file_path", ""},

	{OpenCode, "bash", command, "command", "workdir"},
	{OpenCode, "read", read, "filePath", ""},
	{OpenCode, "glob", list, "path", ""},
	{OpenCode, "grep", search, "path", "include"},
	{OpenCode, "write", write, "filePath", ""},
	{OpenCode, "edit", write, "filePath", ""},
	{OpenCode, "apply_patch", patch, "patchText", ""},
}

// A use is a tool call in no client's words.
type use struct {
	kind         kind
	command, dir string
	files        []string
	glob         string
	deletes      string // a file that a patch removes
}

func (c Client) use(r *request) (use, error) {
	for _, t := range tools {
		if t.client == c && t.name == r.Tool {
			return t.use(r)
		}
	}
	return use{}, nil
}

func (t tool) use(r *request) (use, error) {
	subject, err := r.text(t.subject)
	if err != nil {
		return use{}, err
	}
	detail, err := r.text(t.detail)
	switch {
	case err != nil:
		return use{}, err
	case subject == "" && t.name == "Monitor" && r.Input["ws"] != nil: // it watches a socket
		return use{}, nil
	case subject == "" && (t.kind == list || t.kind == search):
		subject = "."
	case subject == "":
		return use{}, fmt.Errorf("it has no %s", t.subject)
	}
	switch t.kind {
	case command, foreignCommand:
		return use{kind: t.kind, command: subject, dir: detail}, nil
	case patch:
		return patched(subject)
	}
	return use{kind: t.kind, files: spellings(subject), glob: detail}, nil
}

// spellings returns each file that a client may take a path for: some trim it,
// and some drop the marks with which people mention files.
func spellings(path string) []string {
	bare := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(path), "@"), "file://")
	if bare == path || bare == "" {
		return []string{path}
	}
	return []string{path, bare}
}

// text returns a member of the tool's input, which is empty if it is absent.
func (r *request) text(name string) (s string, err error) {
	if raw := r.Input[name]; name != "" && raw != nil && json.Unmarshal(raw, &s, jsontext.AllowInvalidUTF8(true)) != nil {
		return "", fmt.Errorf("its %s is not a string", name)
	}
	return s, nil
}

// patched finds the files of a patch. Clients forgive white space around a
// header, so a line of context that looks like one is counted too.
func patched(text string) (use, error) {
	u := use{kind: write}
	for line := range strings.Lines(text) {
		header, name, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch name = strings.TrimSpace(name); header {
		case "*** Delete File":
			u.files, u.deletes = append(u.files, name), name
		case "*** Add File", "*** Update File", "*** Move to":
			u.files = append(u.files, name)
		}
	}
	if len(u.files) == 0 {
		return use{}, errors.New("the patch names no file")
	}
	return u, nil
}
