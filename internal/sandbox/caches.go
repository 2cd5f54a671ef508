package sandbox

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// addCaches lets builds work without writing to anything that the user's unconfined tools trust. What is costly to
// make again goes to a folder of the project's own, which only sandboxes use. The user's stores of downloads are
// offered as scratch folders, so that they serve offline and still take additions.
func (p Project) addCaches(spec *Spec) {
	const overlays = runtime.GOOS == "linux"
	userCache := absolute(lookup(spec.Env, "XDG_CACHE_HOME"), filepath.Join(p.Home, ".cache"))
	sum := sha256.Sum256([]byte(p.Dir))
	own := filepath.Join(userCache, "procura", fmt.Sprintf("%s-%x", filepath.Base(p.Dir), sum[:8]))
	redirect := func(variable, name string) { spec.Env = append(spec.Env, variable+"="+filepath.Join(own, name)) }
	spec.Scratch = append(spec.Scratch, userCache)

	if p.Writable && os.MkdirAll(own, 0o700) == nil {
		spec.Write = append(spec.Write, own)
		redirect("GOCACHE", "go-build")
		redirect("PIP_CACHE_DIR", "pip")
	} else if p.Writable || !overlays || !exists(userCache) {
		own = temporaryFolder
		redirect("XDG_CACHE_HOME", "cache")
		redirect("GOCACHE", "go-build")
	} else if lookup(spec.Env, "GOCACHE") != "" {
		spec.Scratch = append(spec.Scratch, absolute(lookup(spec.Env, "GOCACHE"), userCache))
	}
	if !p.Writable {
		return
	}
	for _, store := range p.stores(spec.Env) {
		if overlays && exists(store.dirs[0]) {
			spec.Scratch = append(spec.Scratch, store.dirs...)
		} else if store.variable == "npm_config_cache" || !exists(store.dirs[0]) {
			redirect(store.variable, strings.ToLower(store.variable))
		}
	}
}

// A store is where a tool keeps downloads, and the variable that moves it.
type store struct {
	variable string
	dirs     []string
}

func (p Project) stores(env []string) []store {
	goSettings := append(p.goEnv(env), env...)
	firstGoPath, _, _ := strings.Cut(lookup(goSettings, "GOPATH"), string(filepath.ListSeparator))
	goPackages := filepath.Join(absolute(firstGoPath, filepath.Join(p.Home, "go")), "pkg")
	cargo := absolute(lookup(env, "CARGO_HOME"), filepath.Join(p.Home, ".cargo"))
	return []store{
		{"GOPATH", []string{absolute(lookup(goSettings, "GOMODCACHE"), goPackages), goPackages}},
		{"npm_config_cache", []string{absolute(lookup(env, "npm_config_cache"), filepath.Join(p.Home, ".npm"))}},
		{"CARGO_HOME", []string{filepath.Join(cargo, "registry"), filepath.Join(cargo, "git")}},
	}
}

// goEnv returns what `go env -w` has saved.
func (p Project) goEnv(env []string) []string {
	config := absolute(lookup(env, "XDG_CONFIG_HOME"), filepath.Join(p.Home, ".config"))
	if runtime.GOOS == "darwin" {
		config = filepath.Join(p.Home, "Library", "Application Support")
	}
	return strings.Split(string(readRegular(cmp.Or(lookup(env, "GOENV"), filepath.Join(config, "go", "env")), 1<<16)), "\n")
}

func absolute(name, fallback string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return fallback
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
