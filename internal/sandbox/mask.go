package sandbox

import (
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

// trustSizeAndAge lets git judge by those alone, so that it sees no change in a locked or masked file.
func (s *Spec) trustSizeAndAge() {
	const setting = "GIT_CONFIG_PARAMETERS='core.checkStat=minimal' 'core.trustCtime=false'"
	if !slices.Contains(s.Env, setting) {
		s.Env = append(s.Env, setting)
	}
}
