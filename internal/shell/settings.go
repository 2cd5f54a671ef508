package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/procura/procura/internal/redact"
)

// settings returns a tool's small settings file, or "" if there is none.
func (c *classifier) settings(p string) string {
	info, err := c.env.FS.Stat(p)
	if err != nil {
		return ""
	}
	if !info.Mode().IsRegular() || info.Size() > maxSettings {
		c.find(confinable, "depends on %s, which cannot be checked", p)
		return ""
	}
	data, _ := c.env.FS.ReadFile(p) // what cannot be read, the tool cannot read either
	return string(data)
}

// readSettings judges a read of p, if it is a file of settings into which people type
// keys. Most have none, and agents read them often, so the contents decide.
func (c *classifier) readSettings(p string) {
	if !names().keyedSettings.has(strings.ToLower(p)) && !slices.Contains(c.where().hooks, p) {
		return
	}
	c.keyIn(p)
}

// keyIn asks if a file that is read seems to hold a key.
func (c *classifier) keyIn(p string) {
	if info, err := c.env.FS.Stat(p); err != nil || !info.Mode().IsRegular() {
		return
	}
	text := strings.ReplaceAll(c.settings(p), "\x00", "") // enough to read ASCII in UTF-16
	// A reference to a key is not a key.
	text = strings.NewReplacer("Bearer $", "$", "Bearer {", "${", "{env:", "${", "{file:", "${").Replace(text)
	if redact.Keys(text) != text {
		c.touch(p)
		c.find(asks, "reads credentials (a key in %s)", c.short(p))
	}
}

// redirected checks the traits written +unless:FILE:WORD. They name settings, in
// this folder or above it, by which a project makes a tool run another program.
func (c *classifier) redirected(v *invocation, s scope) {
	for _, mark := range v.marks {
		rest, ok := strings.CutPrefix(mark, "unless:")
		if !ok {
			continue
		}
		file, word, _ := strings.Cut(rest, ":")
		for _, dir := range s.dirs {
			if isMarked(dir) {
				c.find(confinable, "runs %s in a folder that is known only when it runs", v.name())
			}
			for ; path.IsAbs(dir) && dir != "/" && dir != c.env.Home && c.spend(1); dir = path.Dir(dir) {
				text := c.settings(dir + "/" + file)
				if text != "" && (strings.Contains(text, word) || strings.Contains(strings.ToLower(text), `\u00`) || strings.Contains(text, `\x`)) {
					c.find(confinable, "runs %s, which %s can point at another program", v.name(), file)
				}
			}
		}
	}
}

// cargoLock checks that cargo has a lock file to go by, since it would write one.
func (c *classifier) cargoLock(v *invocation, s scope) {
	for _, dir := range s.dirs {
		if c.above(dir, "Cargo.toml") && !c.above(dir, "Cargo.lock") && !v.uses("--locked --frozen --no-deps") {
			c.find(confinable, "lets %s write Cargo.lock", v.name())
		}
	}
}

// above reports whether a file is in dir or in a folder above it.
func (c *classifier) above(dir, file string) bool {
	for ; path.IsAbs(dir) && dir != "/"; dir = path.Dir(dir) {
		if c.exists(dir + "/" + file) {
			return true
		}
	}
	return false
}
