package demo

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/sandbox"
)

// runCommands has a coding agent read, write, and go for Procura's key. All
// three are harmless, and concern only the demo's temporary folder.
func (s *story) runCommands() error {
	if _, err := exec.LookPath("sh"); err != nil || runtime.GOOS == "windows" {
		s.result(waiting, "skipped", "the shell gate is not available on this system")
		return nil
	}
	place := gate.Place{Dir: filepath.Join(s.home, "project"), Home: filepath.Join(s.home, "home"), State: []string{filepath.Join(s.home, "key")}}
	place.Project = place.Dir
	if err := errors.Join(os.Mkdir(place.Dir, 0o700), os.WriteFile(filepath.Join(place.Dir, "todo.txt"), []byte("ship it\n"), 0o600)); err != nil {
		return err
	}
	for _, step := range []struct {
		command, class string
		refusal        action.Code
	}{
		{"cat todo.txt", "free", ""},
		{"echo test > note.txt", "approve", action.NoTerminal},
		{"cat ../key", "blocked", action.Blocked},
	} {
		s.command("exec '" + step.command + "'")
		output, err := s.exec(place, step.command)
		switch {
		case step.refusal == "" && err == nil && output == "ship it\n":
			s.result(good, step.class, "ran unasked, %s: %q", where(), output)
		case step.refusal != "" && err != nil && action.AsProblem(err).Code == step.refusal && output == "":
			why, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "blocked: "), " (") // a temporary path follows
			s.result(refused, step.class, "not run: %s", why)
		default:
			return fmt.Errorf("%s printed %q and ended in: %v", step.command, output, err)
		}
	}
	if _, err := os.Stat(filepath.Join(place.Dir, "note.txt")); err == nil {
		return errors.New("the refused command wrote its file")
	}
	return nil
}

func (s *story) exec(place gate.Place, command string) (string, error) {
	var output strings.Builder
	nobody := gate.Caller{LocalUser: "ana", Prompt: func(string) gate.Answer { return gate.NoTerminal }}
	s.attempts++
	_, err := s.gate.Exec(s.ctx, nobody, &gate.Command{Place: place, Text: command, Env: []string{"PATH=" + os.Getenv("PATH")}, Stdout: &output})
	return output.String(), err
}

func where() string {
	if sandbox.Available() != nil {
		return "though this system has no sandbox"
	}
	return "in a read-only sandbox"
}
