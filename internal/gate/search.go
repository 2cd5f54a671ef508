package gate

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/shell"
)

// Search classifies a search through the files under some paths, as the rg
// command that coding agents' search tools are. glob may be empty.
func (p Place) Search(names []string, glob string, s policy.Shell) action.ShellArgs {
	env := p.env(s)
	env.Rules = shell.Rules{} // they are about commands
	command := "rg --hidden -e x"
	files := make([]string, len(names))
	for i, name := range names {
		files[i] = p.Abs(name)
		command += " " + shell.Quote(files[i])
	}
	if glob == "" { // to rg, a glob overrules .gitignore
		env.FS = unignored{project: env.Project, patterns: ignored(env.Project)}
	} else if !strings.ContainsAny(glob, " ,") || strings.Contains(glob, "{") && !strings.Contains(glob, " ") { // else it is several
		command += " --glob=" + shell.Quote(glob)
	}
	args := argsOf(shell.Classify(command, env), env, s)
	args.Files, args.Confinable = files, false // no sandbox hides credentials from a file tool
	return args
}

// unignored is the disk without the files that a project's .gitignore names, so
// that an ignored .env does not make every search ask.
type unignored struct {
	shell.Disk
	project  string
	patterns []string
}

func (u unignored) ReadDir(dir string) ([]fs.DirEntry, error) {
	entries, err := u.Disk.ReadDir(dir)
	if !strings.HasPrefix(dir, u.project+"/") {
		return entries, err
	}
	return slices.DeleteFunc(entries, func(e fs.DirEntry) (skipped bool) {
		for _, pattern := range u.patterns {
			pattern, except := strings.CutPrefix(pattern, "!")
			if except {
				pattern = path.Base(pattern) // any exception of that name counts, wherever it applies
			}
			if matches, _ := path.Match(pattern, e.Name()); matches {
				skipped = !except
			}
		}
		return skipped
	}), err
}

// ignored returns the lines of a repository's top .gitignore. Only those that
// are a bare name or its pattern will match, which errs towards asking.
func ignored(project string) []string {
	if _, err := os.Stat(filepath.Join(project, ".git")); err != nil {
		return nil
	}
	file := filepath.Join(project, ".gitignore")
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 64<<10 {
		return nil
	}
	text, _ := os.ReadFile(file) // unread, it hides nothing
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}
