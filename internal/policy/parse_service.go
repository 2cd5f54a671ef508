package policy

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/procura/procura/internal/action"
)

func (r *reader) services(n *yaml.Node, d *document) {
	tools := map[string]*yaml.Node{}
	for _, p := range r.pairs(n) {
		r.named(p, "service")
		if p.name == action.Shell || p.name == action.Tunnels {
			r.fail(p.key, "`%s` is a built-in service; choose another name", p.name)
		}
		if strings.Contains(p.name+"_", "__") {
			r.fail(p.key, "a service's name cannot hold `__` or end in `_`: MCP clients know a tool as SERVICE__TOOL")
		}
		if slices.ContainsFunc(r.pairs(p.value), func(key pair) bool { return key.name == "mcp" }) {
			d.services[p.name], tools[p.name] = r.mcpService(p), p.value
			continue
		}
		d.services[p.name], tools[p.name] = r.service(p)
	}
	// Tools come second, since they may name other services.
	for name, n := range tools {
		d.tools[name] = map[string]*Tool{}
		if n == nil {
			continue
		}
		if s := d.services[name]; s.MCP != nil {
			r.offers(n, s, d)
			continue
		}
		for _, p := range r.pairs(n) {
			r.named(p, "tool")
			d.tools[name][p.name] = r.tool(p, d.services[name], d)
		}
	}
	for _, check := range r.last {
		check()
	}
}

func (r *reader) service(p pair) (s *Service, tools *yaml.Node) {
	s = &Service{Name: p.name, Auth: "bearer"}
	login := Login{Path: "/login", UserField: "email", PasswordField: "password", TokenField: "token"}
	found := r.fields(p.value, "the service "+quote(p.name), keys{
		"url":       func(n *yaml.Node) { s.URL = strings.TrimRight(r.url(n), "/") },
		"ca":        func(n *yaml.Node) { s.CA = r.ca(n) },
		"auth":      func(n *yaml.Node) { s.Auth = r.auth(n) },
		"read_only": r.boolTo(&s.ReadOnly),
		"per_user":  r.boolTo(&s.PerUser),
		"login":     func(n *yaml.Node) { r.login(n, &login) },
		"oauth":     func(n *yaml.Node) { r.oauth(n, &s.OAuth) },
		"headers":   nil, // depends on auth
		"tools":     nil,
	})
	s.Headers = r.headers(found["headers"], s)
	if found["url"] == nil {
		r.fail(p.key, "the service %s needs a `url`, such as https://api.example.com", quote(p.name))
	}
	for _, kind := range []string{"login", "oauth"} {
		if n := found[kind]; n != nil && s.Auth != kind {
			r.fail(n, "`%s` has no effect without `auth: %s`", kind, kind)
		}
	}
	if s.Auth == "login" {
		s.Login = login
	}
	if s.Auth == "oauth" && s.OAuth.TokenURL == "" {
		r.fail(found["auth"], "`auth: oauth` needs `oauth: {token_url: URL}`")
	}
	if s.ByConsent() && (!s.PerUser || s.OAuth.ClientID == "") {
		r.fail(found["oauth"], "`authorize_url` is for each user's consent, and needs `client_id` and `per_user: true`")
	}
	return s, found["tools"]
}

func (r *reader) login(n *yaml.Node, l *Login) {
	r.fields(n, "login", keys{
		"path": func(n *yaml.Node) {
			l.Path = "/" + strings.TrimPrefix(r.text(n), "/")
			if _, err := splitPath(l.Path); err != nil {
				r.fail(n, "%v; write a path under the service's url, such as /login", err)
			}
		},
		"user_field":     r.textTo(&l.UserField),
		"password_field": r.textTo(&l.PasswordField),
		"token_field":    r.textTo(&l.TokenField),
	})
}

func (r *reader) oauth(n *yaml.Node, o *OAuth) {
	r.fields(n, "oauth", keys{
		"authorize_url": func(n *yaml.Node) { o.AuthorizeURL = r.url(n) },
		"token_url":     func(n *yaml.Node) { o.TokenURL = r.url(n) },
		"client_id":     r.textTo(&o.ClientID),
		"scopes":        r.listTo(&o.Scopes),
	})
}

// url never repeats its input in a message, since that may hold a password.
func (r *reader) url(n *yaml.Node) string {
	u, err := url.Parse(r.text(n))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		r.fail(n, "expected a URL such as https://api.example.com/v1")
		return ""
	}
	u.Host = strings.ToLower(u.Host)
	addr, _ := netip.ParseAddr(u.Hostname())
	_, pathErr := splitPath(strings.TrimRight(u.EscapedPath(), "/"))
	switch {
	case u.User != nil:
		r.fail(n, "a URL cannot hold a user or password; use `auth: basic:USER`, and `procura connect` for the secret")
	case u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		r.fail(n, "a URL cannot hold `?` or `#`; give parameters to a tool, or use `auth: query:NAME` for a key")
	case u.Scheme == "http" && u.Hostname() != "localhost" && !addr.IsLoopback():
		r.fail(n, "plain http is only for a loopback address; use https")
	case pathErr != nil:
		r.fail(n, "in the URL, %v", pathErr)
	}
	return u.String()
}

func (r *reader) auth(n *yaml.Node) string {
	kind, name, named := strings.Cut(r.text(n), ":")
	kind, name = strings.ToLower(kind), strings.TrimSpace(name)
	switch kind {
	case "bearer", "login", "oauth", "delegated", "none":
		if named {
			r.fail(n, "`auth: %s` takes nothing after it; the secret is entered with `procura connect`", kind)
		}
		return kind
	case "header", "basic", "query":
		if name == "" || strings.Contains(name, ":") || kind == "header" && !httpguts.ValidHeaderFieldName(name) {
			r.fail(n, "write header:NAME, basic:USER or query:NAME, without the secret")
		}
		return kind + ":" + name
	}
	r.fail(n, "unknown auth %s%s", quote(clip(kind, 12)),
		Suggest(kind, []string{"bearer", "header:NAME", "basic:USER", "query:NAME", "login", "oauth", "delegated", "none"}))
	return kind
}

// ca returns the certificates that n holds or names, and leaves them in n.
func (r *reader) ca(n *yaml.Node) string {
	certs, err := r.certificates(r.text(n))
	if err != nil {
		r.fail(n, "ca: %v", err)
	} else if certs != n.Value {
		n.Value, n.Tag, n.Style, r.rewritten = certs, "!!str", yaml.LiteralStyle, true
	}
	return certs
}

// certificates keeps nothing else of a PEM file, which may hold a key too.
func (r *reader) certificates(value string) (string, error) {
	data := []byte(value)
	if !strings.Contains(value, "-----BEGIN") {
		if r.readFile == nil {
			return "", errors.New("no file can be read here; give the certificate itself, in PEM form")
		}
		file, err := r.readFile(value)
		if err != nil {
			return "", err
		}
		if data, err = decodeText(file); err != nil {
			return "", err
		}
	}
	var certs []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("reading a certificate: %w", err)
		}
		certs = append(certs, pem.EncodeToMemory(block)...)
	}
	if certs == nil {
		return "", errors.New("found no certificate; it must be in PEM form, starting with -----BEGIN CERTIFICATE-----")
	}
	return string(certs), nil
}
