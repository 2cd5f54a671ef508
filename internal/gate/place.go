package gate

import (
	"os"
	"path/filepath"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

// A Place is where a command would run, or a file be used. Its methods read the
// file system, so they run on the caller's machine. Paths are absolute.
type Place struct {
	Dir string
	// Project is the folder that a confined command may write. Default: Dir's project.
	Project string
	Home    string
	// State is Procura's state folder and key file.
	State []string
}

func (p Place) env(s policy.Shell) shell.Env {
	if real, err := filepath.EvalSymlinks(p.Dir); err == nil {
		p.Dir = real
	}
	if p.Project == "" {
		p.Project = sandbox.FindProject(p.Dir, p.Home)
	}
	return shell.Env{Dir: p.Dir, Project: p.Project, Home: p.Home, State: p.State, Temp: os.TempDir(), FS: shell.Disk{}, Rules: s.Rules(), Getenv: os.Getenv}
}

// Command classifies a command.
func (p Place) Command(text string, s policy.Shell) action.ShellArgs {
	env := p.env(s)
	args := argsOf(shell.Classify(text, env), env, s)
	args.Command = text
	return args
}

// Files classifies a use of one or more files. The worst of them decides.
func (p Place) Files(names []string, write bool, s policy.Shell) action.ShellArgs {
	env := p.env(s)
	var worst shell.Verdict
	files := make([]string, len(names))
	for i, name := range names {
		v := shell.ClassifyFile(name, write, env)
		if v.Confinable && s.Approval == policy.Confined && !sandbox.Inside() {
			v = withNoSandbox(v, env.Project)
		}
		if i == 0 || gravity(v) > gravity(worst) {
			worst = v
		}
		files[i] = p.Abs(name)
	}
	args := argsOf(worst, env, s)
	args.Files = files
	return args
}

// withNoSandbox takes back a verdict that relies on a sandbox, as one about /tmp does. A file tool has none.
func withNoSandbox(v shell.Verdict, dir string) shell.Verdict {
	project := sandbox.Project{Dir: dir}
	for _, path := range v.Paths {
		if why := project.Unwritable(path); why != "" {
			v.Confinable, v.Reason = false, v.Reason+", "+why
			break
		}
	}
	return v
}

// Abs returns the path that a file tool means by name.
func (p Place) Abs(name string) string {
	switch {
	case name == "~" || len(name) > 1 && name[:2] == "~/":
		return filepath.Join(p.Home, name[1:])
	case filepath.IsAbs(name):
		return filepath.Clean(name)
	}
	return filepath.Join(p.Dir, name)
}

func gravity(v shell.Verdict) int {
	switch {
	case v.Class == shell.Free:
		return 0
	case v.Confinable:
		return 1
	case v.Class == shell.Approve:
		return 2
	}
	return 3
}

func argsOf(v shell.Verdict, env shell.Env, s policy.Shell) action.ShellArgs {
	return action.ShellArgs{
		Cwd: env.Dir, Project: env.Project, Rules: s.RulesHash(),
		Class: string(v.Class), Reason: v.Reason, Confinable: v.Confinable, Network: v.Network, Outside: v.Outside, Execs: v.Execs, Typed: v.Typed, Paths: v.Paths,
		Procura: v.Procura,
	}
}
