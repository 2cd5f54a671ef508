package sandbox

import (
	"bytes"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A repository is where git keeps a project's data. The zero value means that there is none.
type repository struct {
	top     string // the work tree
	pointer string // the project's .git, if that is a file
	dir     string // this work tree's own data
	common  string // objects, refs, config and hooks; the same as dir except in a linked work tree
}

// findRepository believes a .git file only if the repository that it names points back, since the result is made
// writable and the file may have come with the project.
func findRepository(project string) repository {
	dotGit := filepath.Join(project, ".git")
	if info, err := os.Lstat(dotGit); err == nil && info.IsDir() {
		return repository{top: project, dir: dotGit, common: dotGit}
	}
	dir := readPath(dotGit, "gitdir: ")
	if dir == "" {
		return repository{}
	}
	worktrees := filepath.Dir(dir)
	if filepath.Base(worktrees) == "worktrees" && readPath(filepath.Join(dir, "gitdir"), "") == dotGit {
		return repository{top: project, pointer: dotGit, dir: dir, common: filepath.Dir(worktrees)}
	}
	if super, _, ok := strings.Cut(filepath.ToSlash(dir), "/.git/modules/"); ok && within(project, filepath.FromSlash(super)) {
		return repository{top: project, pointer: dotGit, dir: dir, common: dir}
	}
	return repository{pointer: dotGit}
}

// readPath reads a file that holds one path after prefix.
func readPath(file, prefix string) string {
	name, ok := strings.CutPrefix(strings.TrimSpace(string(readRegular(file, 4096))), prefix)
	if !ok || name == "" {
		return ""
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(file), name)
	}
	return resolve(name)
}

// readRegular returns up to limit bytes, and nothing for what an earlier command may have left to block on.
func readRegular(name string, limit int64) []byte {
	info, err := os.Stat(name)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data := make([]byte, min(info.Size(), limit))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}

// runsLater lists the files that tell git which programs to run, or where to look for such files.
func (r repository) runsLater() (names []string) {
	if r.pointer != "" {
		names = append(names, r.pointer)
	}
	if r.common != "" {
		names = slices.Concat(names, gitSettings(r.common), r.namedInConfig())
	}
	return names
}

// namedInConfig finds core.hooksPath, which husky and its like set, and included files.
func (r repository) namedInConfig() (names []string) {
	for key, value := range gitConfig(filepath.Join(r.common, "config")) {
		switch {
		case value == "" || value[0] == '~':
		case key == "[core]hookspath":
			names = append(names, absolute(value, filepath.Join(r.top, value)))
		case strings.HasPrefix(key, "[include") && strings.HasSuffix(key, "]path"):
			names = append(names, absolute(value, filepath.Join(r.common, value)))
		}
	}
	return names
}

// gitConfig yields each setting in a file. Its key is its section's header and then its name, in lower case.
func gitConfig(file string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		section := ""
		for line := range strings.Lines(string(readRegular(file, 1<<20))) {
			key, value, _ := strings.Cut(line, "=")
			if line = strings.ToLower(strings.TrimSpace(line)); strings.HasPrefix(line, "[") {
				section = line[:strings.LastIndexByte(line, ']')+1]
			} else if !yield(section+strings.ToLower(strings.TrimSpace(key)), strings.Trim(value, " \t\r\n\"")) {
				return
			}
		}
	}
}

// gitSettings covers a repository with its linked work trees and submodules.
func gitSettings(dir string) (names []string) {
	for _, name := range []string{"config", "config.worktree", "commondir", "hooks"} {
		names = append(names, filepath.Join(dir, name))
	}
	for _, worktree := range subfolders(filepath.Join(dir, "worktrees")) {
		for _, name := range []string{"config.worktree", "commondir", "gitdir"} {
			names = append(names, filepath.Join(worktree, name))
		}
	}
	for pending := subfolders(filepath.Join(dir, "modules")); len(pending) > 0; pending = pending[1:] {
		if _, err := os.Stat(filepath.Join(pending[0], "config")); err == nil {
			names = append(names, gitSettings(pending[0])...)
		} else { // a submodule's name may have slashes
			pending = append(pending, subfolders(pending[0])...)
		}
	}
	return names
}

func subfolders(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // most repositories have none
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, filepath.Join(dir, entry.Name()))
		}
	}
	return names
}

// tracker returns a test of whether git may track a path, given from the project's top. It errs towards yes.
func (r repository) tracker() func(name string) bool {
	if r.dir == "" {
		return func(string) bool { return false }
	}
	const limit = 64 << 20
	index := readRegular(filepath.Join(r.dir, "index"), limit)
	split, _ := filepath.Glob(filepath.Join(r.dir, "sharedindex.*"))
	// Version 4 shortens paths, and a split index keeps most of them elsewhere.
	opaque := len(index) == limit || len(split) > 0 || bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x04"))
	return func(name string) bool { return opaque || bytes.Contains(index, []byte(filepath.ToSlash(name)+"\x00")) }
}
