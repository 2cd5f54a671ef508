package agents

import (
	"strings"

	"github.com/procura/procura/internal/testenv"
)

// A Step is one tool call of a script, put into the words of whichever client asks.
type Step func(Client) call

type call struct {
	tool   string
	server string // for an MCP tool, whose name each client spells in its own way
	args   map[string]any
	text   string // in place of args, for a tool that takes free text
}

// Shell runs a command.
func Shell(command string) Step {
	return func(c Client) call {
		switch c {
		case Claude:
			return call{tool: "Bash", args: map[string]any{"command": command, "timeout": testenv.Patience.Milliseconds()}}
		case Codex:
			// A login shell would replace the PATH that the test set.
			return call{tool: "exec_command", args: map[string]any{"cmd": command, "login": false}}
		case Gemini:
			return call{tool: "run_shell_command", args: map[string]any{"command": command}}
		default:
			return call{tool: "bash", args: map[string]any{"command": command, "description": "Run a command"}}
		}
	}
}

// Write creates a file at an absolute path. Codex ends it with a newline.
func Write(path, content string) Step {
	return func(c Client) call {
		switch c {
		case Claude:
			return call{tool: "Write", args: map[string]any{"file_path": path, "content": content}}
		case Codex:
			lines := strings.ReplaceAll(strings.TrimSuffix(content, "\n"), "\n", "\n+")
			return call{tool: "apply_patch", text: "*** Begin Patch\n*** Add File: " + path + "\n+" + lines + "\n*** End Patch\n"}
		case Gemini:
			return call{tool: "write_file", args: map[string]any{"file_path": path, "content": content}}
		default:
			return call{tool: "write", args: map[string]any{"filePath": path, "content": content}}
		}
	}
}

// Read reads the file at an absolute path. Codex has no tool for it, and runs cat.
func Read(path string) Step {
	return func(c Client) call {
		switch c {
		case Claude:
			return call{tool: "Read", args: map[string]any{"file_path": path}}
		case Codex:
			return Shell("cat '" + strings.ReplaceAll(path, "'", `'\''`) + "'")(c)
		case Gemini:
			return call{tool: "read_file", args: map[string]any{"file_path": path}}
		default:
			return call{tool: "read", args: map[string]any{"filePath": path}}
		}
	}
}

// MCP calls a tool of the MCP server that the client knows by that name.
func MCP(server, tool string, args map[string]any) Step {
	return func(Client) call { return call{server: server, tool: tool, args: args} }
}

// Tool calls any tool by the client's own name for it.
func Tool(name string, args map[string]any) Step { return MCP("", name, args) }
