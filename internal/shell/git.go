package shell

import (
	"path"
	"slices"
	"strings"
)

func (c *classifier) gitArgument(role, arg string, v *invocation, s scope) {
	switch role {
	case "revision":
		c.revision(arg, v, s)
	case "checkout": // a file is overwritten; a branch is only switched to
		ext := strings.TrimPrefix(path.Ext(arg), ".")
		looksLikeFile := arg == "." || isWild(arg) || isOpaque(arg) || strings.HasSuffix(arg, "/") || ext != "" && ext[0] > '9' && ext != "x"
		if looksLikeFile || len(v.operands) > 1 || slices.ContainsFunc(absolute(arg, s), c.exists) {
			c.effect("discard", v, s)
		}
	case "refspec":
		if strings.HasPrefix(arg, "+") || strings.HasPrefix(arg, ":") {
			c.effect("remote", v, s)
		}
	case "gitdir":
		for _, dir := range absolute(arg, s) {
			if c.look(dir, s); isMarked(dir) || c.exists(dir) && !c.isDir(dir) {
				c.find(confinable, "gives git a repository that cannot be checked (%s)", arg)
			}
			c.gitFolder(dir)
			if v.has("remotes") || v.name() == "git config" || v.name() == "git config get" {
				c.keyIn(dir + "/config")
			}
		}
	case "gitkey":
		holds := func(word string) bool { return strings.Contains(strings.ToLower(arg), word) }
		if isMarked(arg) || holds("url") || holds("header") || holds("proxy") {
			c.gitRemotes(s)
		}
		if holds("token") || holds("pass") || holds("secret") {
			c.effect("secret", v, s)
		}
	case "gitconfig":
		key, value, _ := strings.Cut(arg, "=")
		key = strings.ToLower(key)
		if (isMarked(key) || !names().gitHarmless.has(key)) && !oneOf(key+"="+value, "core.pager=cat core.fsmonitor=false") {
			c.find(confinable, "sets git's %s, which can name a program to run", key)
			if names().gitHelpers.has(key) || strings.HasPrefix(key, "alias.") && strings.HasPrefix(value, "!") {
				c.nested(strings.TrimPrefix(value, "!"), s)
			} else if strings.HasPrefix(key, "alias.") {
				c.nested("git "+value, s)
			}
		}
	}
}

// revision judges a commit, a path, or COMMIT:PATH. What is committed counts as
// a credential only when it is named as one; diff can also read what is not committed.
func (c *classifier) revision(arg string, v *invocation, s scope) {
	colon := strings.LastIndex(arg, ":")
	switch {
	case strings.HasPrefix(arg, ":!"), strings.HasPrefix(arg, ":(exclude)"), strings.Trim(arg, token+number+".^~") == "" && hasHole(arg):
	case v.has("recursive"):
		c.readTree(arg, search{}, s)
	case colon >= 0 || v.words[1] != "diff":
		if name := arg[colon+1:]; !isWild(name) || aimsAtCredential(path.Base(name)) {
			c.mention("./"+name, s)
		}
	case path.IsAbs(arg) || strings.HasPrefix(arg, "../"), !c.inRepository(s):
		c.readTree(arg, search{}, s)
	default:
		c.read(arg, s)
	}
}

func (c *classifier) gitOutput(v *invocation, s scope) []string {
	const selecting = "-C --no-pager -n --max-count --all --reverse --no-merges --merges --first-parent --since --until --author --grep --follow -S -G "
	formats := v.values("--format --pretty")
	switch sub := strings.TrimPrefix(v.name(), "git "); {
	case sub == "rev-parse" && v.uses("--show-toplevel") && v.usesOnly("-C --show-toplevel") && len(v.operands) == 0:
		return mapped(s.dirs, c.topLevel)
	case sub == "rev-parse" && v.uses("--git-dir --git-common-dir") && v.usesOnly("--git-dir --git-common-dir") && len(v.operands) == 0:
		return mapped(s.dirs, func(dir string) string { return c.topLevel(dir) + "/.git" })
	case sub == "rev-list" && v.uses("--count") && v.usesOnly(selecting+"--count"):
		return []string{number}
	case oneOf(sub, "rev-parse merge-base rev-list describe symbolic-ref") && v.usesOnly(selecting+"--short --abbrev-ref --verify -q --quiet --tags --abbrev --always --max-parents") && !slices.ContainsFunc(v.operands, func(o string) bool { return isFlag(o) || isOpaque(o) || aimsAtCredential(path.Base(o)) }),
		sub == "branch" && (v.uses("--show-current") || v.uses("-r") && v.usesOnly("-C -r --merged --no-merged")),
		sub == "tag" && v.usesOnly("-C -l --list --sort --contains --merged --points-at"),
		sub == "stash list" && v.usesOnly("--format") && slices.Equal(formats, []string{"%gd"}),
		oneOf(sub, "branch for-each-ref tag") && v.usesOnly("-C -a -r --sort --format --count --merged --no-merged") && len(formats) == 1 && oneOf(formats[0], "%(refname:short) %(refname)"):
		if printsHashes := oneOf(sub, "rev-parse merge-base rev-list") && !v.uses("--abbrev-ref"); printsHashes || !slices.ContainsFunc(s.dirs, c.hasFlagRef) {
			return []string{token}
		}
	case sub == "log" && v.usesOnly(selecting+"--format --pretty --oneline") && len(formats) <= 1:
		format := strings.TrimPrefix(strings.Join(formats, ""), "format:")
		if oneOf(format, "%H %h") {
			return []string{token}
		} else if oneOf(format, "%at %ct") {
			return []string{number}
		} else if format == "oneline" || format == "%h %s" || format == "%H %s" || formats == nil && v.uses("--oneline") {
			return []string{summary}
		}
	case sub == "ls-files" && v.usesOnly("-C -z -m --modified -c --cached"), sub == "diff" && v.uses("--name-only") && v.usesOnly("--name-only --cached --staged --diff-filter -z -M --no-renames"),
		sub == "ls-tree" && v.uses("--name-only") && v.usesOnly("-r -z --name-only") && slices.Equal(v.operands, []string{"HEAD"}),
		sub == "grep" && v.uses("-l") && v.usesOnly("-l -i -E -F -w -z"):
		var patterns []string
		if sub == "ls-files" && !slices.ContainsFunc(v.operands, func(o string) bool { return !strings.HasPrefix(literal(o), "*.") }) {
			patterns = v.operands
		}
		return below(nil, deepVisible, patterns)
	}
	return nil
}
