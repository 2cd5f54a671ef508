package redact

import (
	"slices"
	"strings"
	"testing"
)

func TestMaskAndValues(t *testing.T) {
	for _, c := range []struct{ doc, paths, masked, values string }{
		{`{"z": 12345678901234567890123, "card": {"number": "4242", "exp": 1.50}, "number": 7}`, "card.number",
			`{"z": 12345678901234567890123, "card": {"number": "***", "exp": 1.50}, "number": 7}`, "4242"},
		{`{"data":[{"salary":9007199254740993},{"a":{},"salary":null},{"base_salary":1,"b":"salary"}]}`, "salary",
			`{"data":[{"salary":"***"},{"a":{},"salary":"***"},{"base_salary":1,"b":"salary"}]}`, "9007199254740993"},
		{`[{"card":[[{"number":1}],{"x":{"number":2}},{"number":3}]}]`, "card.number",
			`[{"card":[[{"number":"***"}],{"x":{"number":2}},{"number":"***"}]}]`, "1 3"},
		{`{"card" : {"n":"a\u0062","list":[true,2]} , "pin":4}`, "pin card", `{"card" : "***" , "pin":"***"}`, "ab true 2 4"},
		{`{"p\u0069n":1,"pin":2,"card.number":3}`, "pin card.number", `{"p\u0069n":"***","pin":"***","card.number":"***"}`, "1 2 3"},
		{``, "pin", ``, ""},
	} {
		paths := strings.Fields(c.paths)
		if got, err := Mask([]byte(c.doc), paths); err != nil || string(got) != c.masked {
			t.Errorf("Mask(%s) = %s, %v", c.doc, got, err)
		}
		if got := Values([]byte(c.doc), paths); !slices.Equal(got, strings.Fields(c.values)) {
			t.Errorf("Values(%s) = %q", c.doc, got)
		}
	}
}

func TestMaskRefusesWhatIsNotJSON(t *testing.T) {
	for _, doc := range []string{`<p>pin: 1</p>`, `{"pin":1`, `{"pin":`, `{"a":1} pin`, `[{"a":1}`, strings.Repeat("[", 1e6)} {
		if got, err := Mask([]byte(doc), []string{"pin"}); err == nil || got != nil {
			t.Errorf("Mask(%.20s) = %.20s, %v", doc, got, err)
		}
	}
}

func TestAResultThatNestsWithoutEndIsNotMasked(t *testing.T) {
	result := strings.Repeat(`{"content":`, 5000) + "[]" + strings.Repeat("}", 5000)
	if _, err := MaskResult([]byte(result), []string{"a"}); err == nil {
		t.Error("it was read to its end")
	}
}
