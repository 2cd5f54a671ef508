package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/procura/procura/internal/shell"
)

// A Server is a program that serves the gate. Unlike a project's commands it sees only the system's own folders, its
// own installation, the files that its arguments name, and what it is given. A path may start with ~/.
type Server struct {
	Args        []string
	Path, Home  string   // the values of PATH and HOME
	State       []string // as for a [Project]
	Read, Write []string
}

// Spec returns the server's Spec. Of the user's environment it keeps the locale. Its working folder is the root,
// since a launcher takes settings and programs from there.
func (s Server) Spec(environ []string) (Spec, error) {
	args, read, write := s.expand(s.Args), s.expand(s.Read), s.expand(s.Write)
	path := slices.DeleteFunc(filepath.SplitList(s.Path), func(dir string) bool { return !filepath.IsAbs(dir) })
	program, err := findProgram(args[0], path)
	if err != nil {
		return Spec{}, err
	}
	given := slices.Concat(write, read)
	for _, name := range given {
		if _, err := os.Stat(name); err != nil {
			return Spec{}, fmt.Errorf("a folder of the server's: %w", err)
		}
	}
	project := Project{Dir: "/", Home: s.Home, State: s.State, Write: write}
	if err := project.resolve(); err != nil {
		return Spec{}, err
	}
	spec := Spec{Args: append([]string{program}, args[1:]...), Dir: "/", Write: write, Env: []string{"HOME=" + s.Home, "PATH=" + s.Path}}
	for _, name := range []string{"LANG", "LC_ALL", "TZ"} {
		if value := lookup(environ, name); value != "" {
			spec.Env = append(spec.Env, name+"="+value)
		}
	}
	shown := slices.Concat(given, installation(program), s.addLauncherStores(&spec, filepath.Base(program)))
	for _, name := range args[1:] { // such as its script
		if info, err := os.Stat(name); err == nil && filepath.IsAbs(name) && info.Mode().IsRegular() {
			shown = append(shown, name)
		}
	}
	for _, dir := range path {
		if !within(s.Home, dir) {
			shown = append(shown, dir)
		}
	}
	for _, name := range shown {
		shown = append(shown, resolve(name))
	}
	spec.ReadOnly = slices.Concat(slices.DeleteFunc(read, func(name string) bool { return slices.Contains(write, name) }), s.State)
	getenv := func(name string) string { return lookup(environ, name) }
	for _, dir := range write {
		spec.ReadOnly = slices.Concat(spec.ReadOnly, shell.RunsLater(dir, s.Home, getenv), findRepository(dir).runsLater(), ownBinary())
	}
	// What a link leads to is hidden or shown on its own account.
	others := slices.DeleteFunc(reveal(privateFolders(project.Home), shown), func(name string) bool { return resolve(name) != name })
	spec.Hide = slices.Concat(others, reveal(shell.CredentialPaths(s.Home, getenv), given), s.State, sessionPaths(environ))
	return spec, nil
}

func (s Server) expand(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if rest, ok := strings.CutPrefix(name, "~/"); ok {
			names[i] = filepath.Join(s.Home, rest)
		}
	}
	return names
}

func findProgram(name string, path []string) (string, error) {
	if filepath.IsAbs(name) {
		return exec.LookPath(name)
	}
	for _, dir := range path {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH; install it and connect it again, or give its absolute path", name)
}

// installation returns what a program needs to run: itself, and the packages or libraries that were installed with it.
func installation(program string) (names []string) {
	for _, name := range []string{program, resolve(program)} {
		names = append(names, name)
		if top, _, ok := strings.Cut(name, "/node_modules/"); ok {
			names = append(names, top+"/node_modules")
		} else if dir := filepath.Dir(name); filepath.Base(dir) == "bin" {
			names = append(names, dir, filepath.Join(dir, "../lib"), filepath.Join(dir, "../pyvenv.cfg"))
		}
	}
	return names
}

// addLauncherStores lets a launcher run what the user has downloaded with it before, and returns the folders for that.
func (s Server) addLauncherStores(spec *Spec, launcher string) []string {
	switch launcher {
	case "npx", "npm":
		spec.Env = append(spec.Env, "npm_config_prefer_offline=true", "npm_config_fetch_retries=0")
		spec.Scratch = s.expand([]string{"~/.npm"})
	case "uvx", "uv":
		spec.Scratch = s.expand([]string{"~/.cache/uv", "~/.local/share/uv"})
	}
	return spec.Scratch
}

// privateFolders returns the places where people keep data. The temporary folder itself stays, to be written to.
func privateFolders(home string) []string {
	if runtime.GOOS == "darwin" {
		return []string{"/Users", "/Volumes"}
	}
	system := []string{"bin", "dev", "etc", "gnu", "lib", "lib32", "lib64", "libx32", "nix", "opt", "proc", "run", "sbin", "snap", "sys", "tmp", "usr"}
	var names []string
	for _, dir := range []string{"/", "/tmp"} {
		entries, _ := os.ReadDir(dir) // the server could not read it either
		for _, entry := range entries {
			if dir != "/" || !slices.Contains(system, entry.Name()) {
				names = append(names, filepath.Join(dir, entry.Name()))
			}
		}
	}
	if home != "/" && !within(home, names...) {
		names = append(names, home)
	}
	return append(names, "/run/secrets", "/run/media")
}
