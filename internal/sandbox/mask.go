package sandbox

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procura/procura/internal/redact"
)

const maxSettings = 4 << 20

// MaskKeys stars out whatever looks like a key in a settings file that programs inside have to read: a real one, or
// one of [Spec.Files].
func (s *Spec) MaskKeys(file string) {
	text, own := s.Files[file]
	if !own && !slices.Contains(s.revealed, file) {
		text = string(readRegular(file, maxSettings))
	}
	done := 0
	for start, end := range redact.KeysAt(text) {
		key := text[start:end]
		if strings.Contains(key, "${") || strings.Contains(key, "{env:") || strings.Contains(key, "{file:") {
			continue // it only says where a key is
		}
		// With its surroundings, so that the password "postgres" leaves the package of that name alone.
		before, after := text[min(start, max(done, start-4)):start], text[end:min(len(text), end+1)]
		m := Mask{file, before + key + after, before + strings.Repeat("*", len(key)) + after}
		if done = end + len(after); own {
			s.Files[file] = strings.ReplaceAll(s.Files[file], m.Old, m.New)
		} else {
			s.Mask = append(s.Mask, m)
			s.trustSizeAndAge()
		}
	}
}

// MaskProjectKeys is [Spec.MaskKeys] for files in the project, which is s.Dir, and keeps git from recording the stars:
// it passes over such a file if it is untracked, and otherwise takes it to be as the index has it.
func (s *Spec) MaskProjectKeys(names []string) {
	var ignored, attributes string
	for _, name := range names {
		file, masks := filepath.Join(s.Dir, name), len(s.Mask)
		if s.MaskKeys(file); len(s.Mask) == masks {
			continue
		}
		if name, inside := strings.CutPrefix(resolve(file), s.Dir); inside {
			pattern := strings.ReplaceAll(name, " ", "?")
			ignored, attributes = ignored+"\n"+pattern, attributes+"\n"+pattern+" filter=starred"
		}
	}
	if ignored == "" {
		return
	}
	repo := findRepository(s.Dir)
	if repo.common == "" {
		return
	}
	s.Mask = append(s.Mask, Mask{File: filepath.Join(repo.common, "info", "exclude"), New: ignored + "\n"})
	if s.Files == nil {
		s.Files = map[string]string{}
	}
	s.Files[Private+"/attributes"] = string(readRegular(s.gitAttributes(repo), maxSettings)) + attributes + "\n"
	s.setForGit("core.attributesFile=" + Private + "/attributes")
	s.setForGit("filter.starred.clean=git cat-file blob :%f")
	s.setForGit("filter.starred.smudge=cat")
	s.setForGit("filter.starred.required=true")
}

// gitAttributes returns the user's own file of attributes.
func (s *Spec) gitAttributes(repo repository) string {
	home := s.Getenv("HOME")
	dir := filepath.Join(cmp.Or(s.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	file := filepath.Join(dir, "attributes")
	for _, config := range []string{filepath.Join(dir, "config"), filepath.Join(home, ".gitconfig"), filepath.Join(repo.common, "config")} {
		for key, value := range gitConfig(config) {
			if key == "[core]attributesfile" {
				file = value
			}
		}
	}
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		file = filepath.Join(home, rest)
	}
	// The repository may have come with the project, and must not get a hidden file shown.
	if file = resolve(file); !strings.Contains(filepath.Base(file), "attributes") || within(file, s.Hide...) {
		return ""
	}
	return file
}

// trustSizeAndAge lets git judge by those alone, so that it sees no change in a locked or masked file.
func (s *Spec) trustSizeAndAge() {
	s.setForGit("core.checkStat=minimal")
	s.setForGit("core.trustCtime=false")
}

func (s *Spec) setForGit(setting string) {
	const name = "GIT_CONFIG_PARAMETERS"
	if old := s.Getenv(name); !strings.Contains(old, setting) {
		s.Env = append(s.Env, name+"="+strings.TrimSpace(old+" '"+setting+"'"))
	}
}
