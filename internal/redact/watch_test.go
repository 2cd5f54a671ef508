package redact

import (
	"strings"
	"testing"
)

func TestWatch(t *testing.T) {
	long := "one two three four five six seven eight nine ten"
	w := NewWatch([]byte("key"))
	digests, lengths := w.Digests([]string{"91250.5", "1000", "123-45-6789", "Zoë Ängst", long, "42", "true", "***", "1000"}, 100)
	if len(digests) != 5*DigestSize {
		t.Fatalf("%d values are watched", len(digests)/DigestSize)
	}
	w.Add(7, digests, lengths)
	for text, want := range map[string]string{
		"$91,250.50 a year":                 "$***.50 a year",
		"EUR91250 and 1000":                 "EUR*** and ***",
		"ssn=123456789;":                    "ssn=***;",
		"ZOË ÄNGST wrote":                   "*** wrote",
		strings.ToUpper(long):               "*** NINE TEN",
		"912500 at 10:00, 42, true and Zoë": "912500 at 10:00, 42, true and Zoë",
		"\xff1000\xff":                      "\xff***\xff",
	} {
		source := 0
		if got := w.Hide(text, func(s int) { source = s }); got != want || (source == 7) != (text != want) {
			t.Errorf("%q: got %q from %d, want %q", text, got, source, want)
		}
	}
	other := NewWatch([]byte("another key"))
	if other.Add(7, digests, lengths); other.Hide("1000", func(int) {}) != "1000" {
		t.Error("the hashes do not depend on the key")
	}
}

func TestRewrite(t *testing.T) {
	got, changed := Rewrite([]byte(`{"a": [1, {"b": "x"}, 2], "x" : 3}`), func(s Scalar) string {
		return map[bool]string{true: s.Text, false: strings.Replace(s.Field, "x", "9", 1)}[s.Name]
	})
	if want := `{"a": ["a", {"b": "b"}, "a"], "x" : 9}`; string(got) != want || !changed {
		t.Errorf("got %s", got)
	}
}
