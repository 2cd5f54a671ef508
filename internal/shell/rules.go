package shell

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Rules are the policy's additions to the built-in tables. Each is the start of
// a command as plain words, such as "kubectl get".
//
// A Free rule covers that program only: its redirections, the commands that it
// wraps, and its use of credentials or of files outside the project are still
// judged, and nothing blocked becomes free.
type Rules struct {
	Free    []string `json:"free,omitempty"`
	Blocked []string `json:"blocked,omitempty"`
}

// Check reports the first rule that could not work as written.
func (r Rules) Check() error {
	for _, rule := range slices.Concat(r.Free, r.Blocked) {
		if strings.TrimSpace(rule) == "" {
			return fmt.Errorf("a shell rule is empty: write the start of a command, such as %q", "kubectl get")
		}
		if i := strings.IndexAny(rule, "|&;<>()$`\\\"'*?[\n"); i >= 0 {
			return fmt.Errorf("shell rule %q holds %q: write the start of one command as plain words, such as %q", rule, rule[i:i+1], "kubectl get")
		}
	}
	for _, rule := range r.Free {
		if v := Classify(rule, Env{Rules: Rules{Blocked: r.Blocked}}); v.Class == Blocked {
			return fmt.Errorf("shell rule %q cannot be free, since it %s: remove it", rule, v.Reason)
		}
	}
	return nil
}

// frees matches strictly: the command must begin with exactly the rule's words.
func (r Rules) frees(argv []string) bool {
	return slices.ContainsFunc(r.Free, func(rule string) bool {
		words := strings.Fields(rule)
		return len(words) > 0 && len(words) <= len(argv) && slices.Equal(words, argv[:len(words)])
	})
}

// blocks matches loosely, so that "kubectl delete" also stops
// "/bin/kubectl -n prod delete". It returns the rule, or "".
func (r Rules) blocks(argv []string) string {
	for _, rule := range r.Blocked {
		words := strings.Fields(rule)
		if len(words) > 0 && path.Base(words[0]) == path.Base(argv[0]) && follows(words[1:], argv[1:]) {
			return rule
		}
	}
	return ""
}

// follows reports whether args hold the rule's flags anywhere, and its other
// words in order with only flags and their values between them.
func follows(words, args []string) bool {
	at := 0
	for _, word := range words {
		if isFlag(word) {
			if !slices.ContainsFunc(args, func(a string) bool { return a == word || strings.HasPrefix(a, word+"=") }) {
				return false
			}
			continue
		}
		for at < len(args) && args[at] != word && (isFlag(args[at]) || at > 0 && isFlag(args[at-1])) {
			at++
		}
		if at == len(args) || args[at] != word {
			return false
		}
		at++
	}
	return true
}

func (c *classifier) checkRules(argv []string) {
	if rule := c.env.Rules.blocks(argv); rule != "" {
		c.find(forbidden, "is blocked by the policy (%s)", rule)
	}
}
