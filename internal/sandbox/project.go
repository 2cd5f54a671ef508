package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procura/procura/internal/shell"
)

// A Project is what the standard sandbox is made from. Paths are absolute.
type Project struct {
	Dir      string   // the project's top folder; see FindProject
	Home     string   // the user's home folder
	State    []string // Procura's own folders and key file, which are hidden
	Writable bool     // whether the project and its build caches can be written; false for free commands
	Write    []string // more writable folders or files
	Reveal   []string // credential files that the person has agreed to let this command use
	Thorough bool     // search the whole project for credential files; only a free command can do without
}

// FindProject returns the project that dir belongs to: the top of its git work tree, or else dir itself. A repository
// of the home folder, or of a shared folder such as /tmp, does not count.
func FindProject(dir, home string) string {
	dir, home = resolve(dir), resolve(home)
	for top := dir; !within(home, top) && top != filepath.Dir(top); top = filepath.Dir(top) {
		if info, err := os.Stat(top); err != nil || info.Mode()&os.ModeSticky != 0 {
			break
		}
		if info, err := os.Lstat(filepath.Join(top, ".git")); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
			return top
		}
	}
	return dir
}

// Spec returns the standard Spec, given the user's environment. The caller adds Args and the streams, may move Dir
// within the project, and may append to Env, which has been cleared of secrets.
func (p Project) Spec(environ []string) (Spec, error) {
	if err := p.resolve(); err != nil {
		return Spec{}, err
	}
	spec := Spec{Dir: p.Dir, Env: slices.Clone(environ), Write: slices.Clone(p.Write), revealed: p.Reveal}
	if p.Writable {
		spec.Write = append(spec.Write, p.Dir)
	}
	if Inside() { // the sandbox around this one has done the rest, and its variables lead to the gate
		if p.Writable {
			spec.Scratch = []string{"/"}
		}
		return spec, nil
	}
	spec.Env = slices.DeleteFunc(spec.Env, withheld)
	getenv := func(name string) string { return lookup(environ, name) }
	spec.Hide = shell.CredentialPaths(p.Home, getenv)
	if !p.Writable {
		spec.ReadOnly = append(spec.ReadOnly, p.Dir)
	}
	spec.ReadOnly = slices.Concat(spec.ReadOnly, []string{p.Home}, p.State)
	repo := findRepository(p.Dir)
	if len(spec.Write) > 0 {
		spec.ReadOnly = slices.Concat(spec.ReadOnly, shell.RunsLater(p.Dir, p.Home, getenv), repo.runsLater(), ownBinary())
	}
	spec.MaskKeys(filepath.Join(p.Home, ".gitconfig"))
	spec.MaskKeys(filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(p.Home, ".config")), "git", "config"))
	if repo.common != "" {
		config := filepath.Join(repo.common, "config")
		if spec.MaskKeys(config); p.Writable {
			spec.Write, spec.GitConfig = append(spec.Write, repo.common), config
		}
	}
	if err := p.hideCredentials(&spec, repo); err != nil {
		return Spec{}, err
	}
	if len(p.Reveal) > 0 {
		spec.Hide, spec.Lock = reveal(spec.Hide, p.Reveal), reveal(spec.Lock, p.Reveal)
	}
	spec.Hide = slices.Concat(spec.Hide, p.State, sessionPaths(environ))
	p.addCaches(&spec)
	return spec, nil
}

// HoldsHome reports whether the home folder lies in the project, which then cannot be writable.
func (p *Project) HoldsHome() bool { return within(resolve(p.Home), resolve(p.Dir)) }

// Unwritable says why a command in the project's sandbox could not leave a change to a file, or returns "".
// It is for what writes with no sandbox, and leaves out the names that [shell.ClassifyFile] knows.
func (p *Project) Unwritable(name string) (why string) {
	dir, name := resolve(p.Dir), resolve(name)
	if !within(name, dir) {
		return "outside the project"
	}
	later := slices.Concat(findRepository(dir).runsLater(), ownBinary())
	if slices.ContainsFunc(later, func(file string) bool { return within(name, resolve(file)) }) ||
		slices.Contains(strings.Split(strings.ToLower(name[len(dir):]), string(filepath.Separator)), ".git") {
		return "which decides what other tools run later"
	}
	return ""
}

// resolve frees Dir and Home of links, and refuses a project that would lay the whole account open.
func (p *Project) resolve() error {
	if !filepath.IsAbs(p.Dir) || !filepath.IsAbs(p.Home) {
		return errors.New("the sandbox needs the project and the home folder as absolute paths; is HOME set?")
	}
	p.Dir, p.Home = resolve(p.Dir), resolve(p.Home)
	if p.Writable && p.HoldsHome() {
		return fmt.Errorf("%s cannot be a project, for your whole home folder would be writable; change to the project's own folder", p.Dir)
	}
	for _, dir := range p.Write {
		if within(p.Home, resolve(dir)) {
			return fmt.Errorf("%s cannot be writable, for it holds your whole home folder; name the folders that are needed", dir)
		}
		if within(filepath.Clean(dir), p.Dir) && !within(resolve(dir), p.Dir) { // an earlier command may have made the link
			return fmt.Errorf("%s cannot be writable, for it is a link out of the project; name %s itself if you mean it", dir, resolve(dir))
		}
	}
	for _, state := range p.State {
		if within(p.Dir, resolve(state)) {
			return fmt.Errorf("%s cannot be a project, for it is part of Procura's state; change to the project's own folder", p.Dir)
		}
	}
	return nil
}

// withheld reports whether a variable looks secret, by its name or by a password in a URL, or leads to a part of the
// user's session that is out of reach.
func withheld(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	switch name {
	case "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "PROCURA_DATABASE_URL":
		return true
	}
	// git's settings by variable may carry a header with a token, and git stops if only some of them are left.
	if strings.HasPrefix(name, "GIT_CONFIG_VALUE_") || name == "GIT_CONFIG_COUNT" || name == "GIT_CONFIG_PARAMETERS" {
		return true
	}
	if strings.Contains(value, "://") {
		if address, err := url.Parse(value); err == nil && address.User != nil {
			if _, hasPassword := address.User.Password(); hasPassword || strings.HasPrefix(address.Scheme, "http") {
				return true
			}
		}
	}
	return shell.SecretVariable(name)
}

// sessionPaths are where the keychain's socket, agents' sockets and login tickets are kept.
func sessionPaths(environ []string) []string {
	user := strconv.Itoa(os.Getuid())
	paths := []string{"/run/user/" + user, "/tmp/krb5cc_" + user, lookup(environ, "XAUTHORITY"), lookup(environ, "SSH_AUTH_SOCK")}
	return slices.DeleteFunc(paths, func(name string) bool { return !filepath.IsAbs(name) })
}

// ownBinary is this program, which the user will run again outside.
func ownBinary() []string {
	if name, err := os.Executable(); err == nil {
		return []string{name}
	}
	return nil
}

func lookup(environ []string, name string) string {
	for _, variable := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
