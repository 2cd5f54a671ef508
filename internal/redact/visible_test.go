package redact

import "testing"

func TestVisible(t *testing.T) {
	for in, want := range map[string]string{
		`Zoë's "注文" C:\dir 😀 �`:              `Zoë's "注文" C:\dir 😀 �`,
		"a\x1b[2K\rb\n\t\x7f\u009b":          `a\x1b[2K\rb\n\t\x7f\u009b`,
		"pay \u202e001\u2066\u200b\u2028":    `pay \u202e001\u2066\u200b\u2028`,
		"\U000e0041\ufe0f\u3164\u2800\u00a0": `\U000e0041\ufe0f\u3164\u2800\u00a0`,
		"a\xff\xc3":                          `a\xff\xc3`,
	} {
		if got := Visible(in); got != want {
			t.Errorf("Visible(%q) = %q, want %q", in, got, want)
		}
	}
}
