package signin

import (
	"html/template"
	"net/http"
	"sync"

	"github.com/procura/procura/internal/policy"
)

// A page has no script. Its button, if it has one, posts to the page's own address.
type page struct {
	Title        string
	Lines        []string
	Code, Button string
}

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{.Title}} · Procura</title>
<style>
:root { color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }
main { max-width: 34rem; margin: 12vh auto; padding: 0 1rem; overflow-wrap: anywhere }
code { font-size: 2rem; letter-spacing: .1em }
button { font: inherit; padding: .5rem 1rem }
</style>
<main>
<h1>{{.Title}}</h1>
{{range .Lines}}<p>{{.}}</p>{{end}}
{{with .Code}}<p><code>{{.}}</code></p>{{end}}
{{with .Button}}<form method="post"><button>{{.}}</button></form>{{else}}<p><a href="` + policy.ConsolePath + `">Open the console</a></p>{{end}}
</main>
`))
})

func guard(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

func show(w http.ResponseWriter, status int, p page) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = pageTemplate().Execute(w, p) // fails only if the browser has gone
}
