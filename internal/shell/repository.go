package shell

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"
)

func (c *classifier) inRepository(s scope) bool {
	return !slices.ContainsFunc(s.dirs, func(dir string) bool {
		top, _ := c.repository(dir)
		return top == ""
	})
}

// repository returns the top of the work tree that holds dir, and its git folder.
func (c *classifier) repository(dir string) (top, gitDir string) {
	for top = dir; path.IsAbs(top) && c.spend(4); top = path.Dir(top) {
		gitDir = path.Join(top, ".git")
		if c.isDir(gitDir) {
			return top, gitDir
		}
		if link, ok := strings.CutPrefix(c.settings(gitDir), "gitdir: "); ok {
			return top, absolute(strings.TrimSpace(link), scope{dirs: []string{top}})[0]
		}
		if c.exists(top+"/HEAD") && (c.exists(top+"/objects") || c.exists(top+"/commondir")) { // bare, as one planted in a clone would be
			return top, top
		}
		if top == "/" {
			break
		}
	}
	return "", ""
}

func (c *classifier) topLevel(dir string) string {
	if top, _ := c.repository(dir); top != "" {
		return top
	}
	if c.inProject(dir) {
		return c.env.Project
	}
	return dir
}

// gitHelpers checks that the repository names no program for git's reading
// commands to run. The user's own global settings are trusted.
func (c *classifier) gitHelpers(s scope) {
	for _, dir := range s.dirs {
		if isOpaque(dir) {
			c.find(confinable, "runs git in a folder that is known only when it runs")
			continue
		}
		dirs := []string{dir}
		if isMarked(dir) {
			dirs = append(c.matching(dir), path.Dir(dir[:strings.IndexAny(dir, markers)]))
		}
		for _, dir := range dirs {
			if !slices.Contains(c.checkedRepos, dir) && c.spend(8) {
				c.checkedRepos = append(c.checkedRepos, dir)
				if _, gitDir := c.repository(dir); gitDir != "" {
					c.gitFolder(gitDir)
				}
			}
		}
	}
}

func (c *classifier) gitFolder(gitDir string) {
	if !c.enter() {
		return
	}
	defer c.leave()
	if common := c.commonFolder(gitDir); common != "" {
		c.gitFolder(common)
	}
	c.gitConfig(gitDir+"/config", gitDir)
	c.gitConfig(gitDir+"/config.worktree", gitDir)
	c.gitHooks(gitDir + "/hooks")
	for queue := []string{gitDir + "/modules"}; len(queue) > 0; queue = queue[1:] {
		for _, e := range c.list(queue[0]) {
			if sub := queue[0] + "/" + e.Name(); c.exists(sub + "/HEAD") {
				c.gitFolder(sub)
			} else if e.IsDir() {
				queue = append(queue, sub)
			}
		}
	}
}

// gitHooks looks for the one hook that a read can fire, when it refreshes the index.
func (c *classifier) gitHooks(dir string) {
	if c.exists(dir + "/post-index-change") {
		c.find(confinable, "lets git run the repository's post-index-change hook")
	}
}

func (c *classifier) gitConfig(file, gitDir string) {
	section := ""
	for line := range strings.Lines(strings.TrimPrefix(c.settings(file), "\ufeff")) {
		line = strings.TrimSpace(line)
		for strings.HasPrefix(line, "[") {
			section = strings.ToLower(identifier(line[1:]))
			line = strings.TrimSpace(line[headerEnd(line):])
		}
		if identifier(line) == "" {
			continue
		}
		key, value, _ := strings.Cut(line, "=")
		key, value = section+"."+strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch {
		case key == "core.hookspath":
			c.gitHooks(absolute(c.homed(strings.Trim(value, `"`)), scope{dirs: []string{path.Dir(gitDir)}})[0])
		case oneOf(value, "true false cat less"), value == "git-lfs clean -- %f", value == "git-lfs smudge -- %f", value == "git-lfs filter-process":
		case names().gitHelpers.has(key):
			c.find(confinable, "lets git run a program named in the repository's config (%s)", key)
		}
	}
}

// headerEnd returns the length of a [section "name"] header.
func headerEnd(line string) int {
	inQuotes := false
	for i := 0; i < len(line); i++ {
		switch {
		case line[i] == '\\':
			i++
		case line[i] == '"':
			inQuotes = !inQuotes
		case line[i] == ']' && !inQuotes:
			return i + 1
		}
	}
	return len(line)
}

// gitRemotes judges a command that shows git's config, where a remote's address may hold a token.
func (c *classifier) gitRemotes(s scope) {
	c.keyIn(c.home() + "/.gitconfig")
	for _, dir := range s.dirs {
		if _, gitDir := c.repository(dir); gitDir != "" {
			c.keyIn(c.resolve(cmp.Or(c.commonFolder(gitDir), gitDir) + "/config"))
		}
	}
}

// commonFolder returns the git folder that a linked work tree shares, or "".
func (c *classifier) commonFolder(gitDir string) string {
	common := strings.TrimSpace(c.settings(gitDir + "/commondir"))
	if common == "" || common == "." { // "." is the sandbox's placeholder
		return ""
	}
	return absolute(common, scope{dirs: []string{gitDir}})[0]
}

// hasFlagRef reports whether a branch or tag could pass for a flag. Git makes no
// such name, but fetches one.
func (c *classifier) hasFlagRef(dir string) bool {
	_, gitDir := c.repository(dir)
	if gitDir == "" {
		return false
	}
	gitDir = cmp.Or(c.commonFolder(gitDir), gitDir)
	var packed []byte
	if info, err := c.env.FS.Stat(gitDir + "/packed-refs"); err == nil {
		if !info.Mode().IsRegular() || info.Size() > maxSettings {
			return true
		}
		packed, _ = c.env.FS.ReadFile(gitDir + "/packed-refs") // what cannot be read, git cannot read either
	}
	return slices.ContainsFunc([]string{"refs/tags/-", "refs/heads/-"}, func(start string) bool {
		return bytes.Contains(packed, []byte(start)) || len(c.glob(gitDir+"/"+start+star, nil)) > 0
	})
}
