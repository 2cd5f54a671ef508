package redact

import (
	"strings"
	"testing"
)

// In these cases «» encloses what has to go. Keys are assembled here so that
// secret scanners do not take this file for a leak.
func keyCases() []string {
	tail := strings.Repeat("a1B2c3", 7)
	line := strings.Repeat("MIIEvQ+/", 8)
	return []string{
		"git push https://«ghp_" + tail + "»@example.test/a.git",
		"procura revoke «pra_" + tail + "» «prh_" + tail + "» «prs_" + tail + "».",
		`"line\n«sk-ant-` + tail + `»" next=a%3D«glpat-` + tail + "»",
		"«AKIA" + "IOSFODNN7EXAMPLE» «ya29." + tail + "»",
		"echo «eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbmEifQ.c2ln».",
		`curl -H "Authorization: Bearer «abc»" -H 'x-api-key: «def»' -H authorization:«ghi» URL`,
		`curl -H 'Cookie: «a=1; b=2»' -u ana:«hunter2» URL`,
		"send bearer «" + tail + "» now",
		"psql postgres://ana:«p@ss»@db.test:5432/shop",
		"GITHUB_TOKEN=«abc» STRIPE_KEY='«two words»' DB_PASS=\"«a;b\\\"c»\" make",
		"get '/items?api_key=«abc»&page=2'",
		"mysql --password «hunter2» --client-secret=«abc» --token '«x y»' db",
		`{"password": "«hunter2»", "clientSecret":"«a\"b»", "user":"ana", "token": 3}`,
		`curl -d "{\"password\":\"«hunter2»\"}"`,
		`password = "«hunter2»"`,
		"[github]\n\ttoken = «made-up-4f9a2c» # mine\r\naws_secret_access_key = «wJalr/K7MDENG+bPx»",
		"token = next_word(line)\nsecret = false",
		`["--api-key", "«abc»", "--no-token", "x", "token", "y"]`,
		"password: «hunter2»\r\nuser: ana",
		`PASSWORD="«unclosed» and more`,
		"-----BEGIN RSA " + "PRIVATE KEY-----\r\n«" + line + "\r\n" + line + "\r\nAB==»\r\n-----END RSA PRIVATE KEY-----",
		`{"k":"-----BEGIN ` + `PRIVATE KEY-----\n«` + line + `\nAB==»\n-----END PRIVATE KEY-----\n"}`,

		// Commands stay in view.
		"TOKEN=«a»;make install",
		"TOKEN=$(make install) SECRET=\"«a»$(make clean)\" PASSWORD=`make all`",
		`echo "TOKEN="«x»; make install; echo "done"`,
		`grep "password=" main.go "other.go"`,
		`[{"q":"token="},{"q":"secret=","n":1}]`,
		"echo -----BEGIN " + "PRIVATE KEY-----\nmake install\necho -----END PRIVATE KEY-----",

		// So does what is no secret.
		`TOKEN=$TOKEN curl -H "Authorization: Bearer ${API_TOKEN}" https://ana:$PW@example.test`,
		"git show 3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000",
		`git commit -m "fix token: the bearer of a password is not asked"`,
		"docker run -u 1000:1000 --password-stdin --token --verbose ssh://git@host:22/a http://host:80/@me",
		"gh auth login --with-token file; sort --key=2; PWD=/tmp max_tokens=5 page_token=abc",
		"npm_config_fetch_retry_maxtimeout_in_seconds=1 sk-learn-is-not-a-key-at-all task-" + tail,
		"-----BEGIN CERTIFICATE-----\n" + line + "\n-----END CERTIFICATE-----",
	}
}

func unmarked(s string) string { return strings.NewReplacer("«", "", "»", "").Replace(s) }

func TestKeys(t *testing.T) {
	for _, c := range keyCases() {
		parts := strings.Split(c, "«")
		for i, part := range parts[1:] {
			_, after, _ := strings.Cut(part, "»")
			parts[i+1] = after
		}
		if got, want := Keys(unmarked(c)), strings.Join(parts, Marker); got != want {
			t.Errorf("Keys(%q)\n got %q\nwant %q", unmarked(c), got, want)
		}
	}
}

// What Keys leaves is the input's own text, in order.
func FuzzKeys(f *testing.F) {
	for _, c := range keyCases() {
		f.Add(unmarked(c))
	}
	f.Fuzz(func(t *testing.T, text string) {
		rest := text
		for kept := range strings.SplitSeq(Keys(text), Marker) {
			var found bool
			if _, rest, found = strings.Cut(rest, kept); !found {
				t.Fatalf("Keys gave %q", Keys(text))
			}
		}
	})
}

func BenchmarkKeys(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		Keys(`cd /src/app && git commit -m "Fix the login page" && go test ./... 2>&1 | tail -20`)
	}
}

func TestKeysInJSON(t *testing.T) {
	got, found := KeysInJSON([]byte(`{"user":{"password":"hunter2","name":"ana"},"run":"TOKEN=abc make","page_token":"p2"}`))
	if want := `{"user":{"password":"[redacted]","name":"ana"},"run":"TOKEN=[redacted] make","page_token":"p2"}`; string(got) != want || !found {
		t.Errorf("got %s", got)
	}
}
