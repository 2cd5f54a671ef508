package redact

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
)

const secret = "k3y/With+odd=chars?>>~"

func quote(s string) string {
	b, _ := json.Marshal(s)
	return string(b)
}

func streamed(t testing.TB, f *Filter, r io.Reader) string {
	t.Helper()
	out, err := io.ReadAll(f.Reader(r))
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestFilterFindsEachSpelling(t *testing.T) {
	for _, c := range []struct{ secret, spelled string }{
		{secret, secret},
		{secret, `\u006b3y\/With\u002Bodd=chars?\u003e\u003E~`},
		{secret, `%6b3y%2FWith%2bodd%3Dchars%3F%3E>~`},
		{secret, `k3y\/With%2Bodd\u003dchars?>>~`},
		{secret, url.QueryEscape(url.QueryEscape(secret))},
		{secret, `k3y\\\/With+odd=chars?\\u003e\\u003e~`},
		{secret, `k3y%5C%2FWith\u00252Bodd=chars?>>~`},
		{"two words", "two+words"},
		{"pä😀ss", `p\u00e4\ud83d\uDE00ss`},
		{"pä😀ss", `p%C3%A4%f0%9f%98%80ss`},
		{`100%41\n"x\`, `100%41\n"x\`},
		{`100%41\n"x\`, `100%41\\n\"x\\`},
		{`100%41\n"x\`, url.QueryEscape(`100%41\n"x\`)},
		{strings.Repeat(`\`, 40) + "x", strings.Repeat(`\`, 80) + "x"},
	} {
		f, in, want := New(c.secret), "( "+c.spelled+" )", "( "+Marker+" )"
		if got := f.String(in); got != want {
			t.Errorf("String(%q) = %q", in, got)
		}
		if got := streamed(t, f, iotest.OneByteReader(strings.NewReader(in))); got != want {
			t.Errorf("Reader(%q) gave %q", in, got)
		}
	}
}

func TestFilterFindsWrappedBase64(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("token: " + secret + "\n"))
	for _, lineBreak := range []string{"\n", "\r\n", `\n`} {
		in := encoded[:20] + lineBreak + encoded[20:]
		if got := New(secret).String(in); !strings.Contains(got, Marker) {
			t.Errorf("String(%q) = %q", in, got)
		}
	}
}

func TestFilterTakesTheLongestSecret(t *testing.T) {
	f := New("abcdef", "", "abcdef-ghi")
	const in, want = "abcdef-ghi abcdef-g abcde", Marker + " " + Marker + "-g abcde"
	if got := streamed(t, f, iotest.OneByteReader(strings.NewReader(in))); got != want || f.String(in) != want {
		t.Errorf("got %q and %q", got, f.String(in))
	}
}

func TestNilFilterChangesNothing(t *testing.T) {
	f, h := New(""), http.Header{"A": {"b"}}
	f.Header(h)
	got := f.String("a") + string(f.Bytes([]byte("b"))) + streamed(t, f, strings.NewReader("c")) + h.Get("A")
	if f != nil || got != "abcb" {
		t.Errorf("filter %v gave %q", f, got)
	}
}

func TestFilterKeepsJSONValid(t *testing.T) {
	for _, c := range [][3]string{
		{"12345678", `{"pin": 12345678, "n": 1.50, "s": "a12345678"}`, `{"pin": "[redacted]", "n": 1.50, "s": "a[redacted]"}`},
		{"nopass", `["a\nopass", "ok"]`, `["[redacted]", "ok"]`},
		{`abc\`, `["abc\"", 1]`, `["[redacted]", 1]`},
		{`a":"b`, `{"a":"b"}`, `"[redacted]"`},
	} {
		if got := New(c[0]).String(c[1]); got != c[2] {
			t.Errorf("without %q, %s became %s", c[0], c[1], got)
		}
	}
}

func TestFilterHeader(t *testing.T) {
	h := http.Header{"Link": {"ok", "</a?key=s3cret-Value>"}}
	h.Set("X-s3cret-VALUE", "1")
	New("s3cret-Value").Header(h)
	if diff := cmp.Diff(http.Header{"Link": {"ok", "</a?key=[redacted]>"}}, h); diff != "" {
		t.Error(diff)
	}
}

// Each event ends in a start of one of the secret's forms. It has to come out
// whole without a further read, which here would fail.
func TestReaderNeverDelaysAnEvent(t *testing.T) {
	f := New(secret)
	events := []string{"data: 100%\n\n", "data: \\\n\n", "{\"a\":\"k3y\"}\n"}
	for _, p := range f.patterns {
		events = append(events, p.text[:1]+"\n", "data: "+p.text[:8]+"\n\n", "data: "+p.text[:8]+"\r\n\r\n")
	}
	for _, event := range events {
		got, _ := io.ReadAll(f.Reader(io.MultiReader(strings.NewReader(event), iotest.ErrReader(io.ErrNoProgress))))
		if string(got) != event {
			t.Errorf("of %q, only %q came out", event, got)
		}
	}
}

func TestReaderDropsHalfASecretOnFailure(t *testing.T) {
	source := io.MultiReader(strings.NewReader("echo: "+secret[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	got, err := io.ReadAll(New(secret).Reader(source))
	if string(got) != "echo: " || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestReaderUsesConstantMemory(t *testing.T) {
	const size = 32 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	n, err := io.Copy(io.Discard, New(secret).Reader(io.LimitReader(rand.NewChaCha8([32]byte{}), size)))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; n != size || err != nil || used > 1<<20 {
		t.Errorf("copied %d bytes, allocating %d: %v", n, used, err)
	}
}

// respell writes each character of s in a randomly chosen way that is valid
// inside a JSON string.
func respell(random *rand.Rand, s string) string {
	var out strings.Builder
	for _, r := range s {
		switch random.IntN(3) {
		case 0:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, []string{`\u%04x`, `\u%04X`}[random.IntN(2)], unit)
			}
		case 1:
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&out, []string{`%%%02x`, `%%%02X`}[random.IntN(2)], b)
			}
		default:
			quoted := strings.ReplaceAll(quote(string(r)), "/", `\/`)
			out.WriteString(quoted[1 : len(quoted)-1])
		}
	}
	return out.String()
}

type choppy struct {
	io.Reader
	random *rand.Rand
}

func (c choppy) Read(p []byte) (int, error) { return c.Reader.Read(p[:1+c.random.IntN(9)]) }

func TestFilterProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune(`abnuXYZ0259/+=_-%\" ~?äΩ😀`)
	text := func(n int) string {
		runes := make([]rune, n)
		for i := range runes {
			runes[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(runes)
	}
	for range 3000 {
		key := text(8 + random.IntN(30))
		echo, leftOver := key, 0
		if encoding := []*base64.Encoding{nil, base64.StdEncoding, base64.RawURLEncoding}[random.IntN(3)]; encoding != nil {
			echo = encoding.EncodeToString([]byte("ab"[:random.IntN(3)] + key + "cd"[:random.IntN(3)]))
			leftOver = 8 * len(`\u0000`) // the characters that the neighbours have a part in
		}
		f, doc := New(key), `{"echo":"(`+respell(random, echo)+`)"}`
		got := f.String(doc)
		if !strings.Contains(got, Marker) || len(got) > len(`{"echo":"()"}`+Marker)+leftOver || !IsJSON([]byte(got)) {
			t.Fatalf("without %q, %s became %s", key, doc, got)
		}
		if chunked := streamed(t, f, choppy{strings.NewReader(doc), random}); chunked != got {
			t.Fatalf("without %q, %s became %s whole and %s in chunks", key, doc, got, chunked)
		}
		if clean := quote(text(60)); f.String(clean) != clean {
			t.Fatalf("without %q, %s became %s", key, clean, f.String(clean))
		}
	}
}

func FuzzFilter(f *testing.F) {
	f.Add(secret, []byte(`{"a":"k3y\/With%2Bodd=chars?>>~"}`))
	f.Add("1234", []byte(`[1234,"\u1234\ud83d"]`))
	f.Add(`%25\\`, []byte(`%2525%5c\\\u005c`))
	f.Fuzz(func(t *testing.T, key string, in []byte) {
		if key == "" || len(key) > 100 || strings.ContainsAny(key, "[]") || strings.Contains(Marker, key) || key == `"` {
			t.Skip("the marker itself would spell the secret")
		}
		filter := New(key)
		out := filter.Bytes(in)
		if bytes.Contains(out, []byte(key)) || IsJSON(in) && !IsJSON(out) {
			t.Errorf("Bytes gave %q", out)
		}
		whole, split := streamed(t, filter, bytes.NewReader(in)), streamed(t, filter, iotest.OneByteReader(bytes.NewReader(in)))
		if whole != split || strings.Contains(whole, key) {
			t.Errorf("Reader gave %q whole and %q split", whole, split)
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	f := New("ghp_16C7e42F292c6912E7710c838347Ae178B4a")
	binary := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(binary)
	const row = `{"id":48151623,"title":"Fix the login page","url":"https://example.test/issues/42","body":"It fails at night.\nSee the log."},`
	repeated := func(text string) []byte { return bytes.Repeat([]byte(text), 1<<20/len(text)) }
	prose, err := os.ReadFile("../../README.md")
	if err != nil {
		b.Fatal(err)
	}
	for name, in := range map[string][]byte{
		"json": repeated(row), "text": repeated(string(prose)), "binary": binary,
		"base64":  base64.StdEncoding.AppendEncode(nil, binary),
		"hex":     fmt.Appendf(nil, "%x", binary),
		"quoted":  repeated(quote(row)),
		"unicode": repeated(`"\u4e2d\u6587\u7684\u5b57\u7b26\u3002\u041f\u0440\u0438",`),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(in)))
			b.ReportAllocs()
			for b.Loop() {
				f.Bytes(in)
			}
		})
	}
}
