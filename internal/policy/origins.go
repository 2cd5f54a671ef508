package policy

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Mount is where one service lies on its host.
type Mount struct {
	Service string
	TLS     bool
	// Prefix is the escaped path of the service's URL.
	Prefix string
}

// Mounts returns the services by their [Address], the longest prefix first.
func (p *Policy) Mounts() map[string][]Mount {
	p.mounted.Do(func() {
		p.mounts = map[string][]Mount{}
		for _, s := range p.Services() {
			if u, err := url.Parse(s.URL); err == nil && u.Host != "" {
				at := Address(u.Host, u.Scheme == "https")
				p.mounts[at] = append(p.mounts[at], Mount{s.Name, u.Scheme == "https", plainPath(u.EscapedPath())})
			}
		}
		for _, mounts := range p.mounts {
			slices.SortStableFunc(mounts, func(a, b Mount) int { return len(b.Prefix) - len(a.Prefix) })
		}
	})
	return p.mounts
}

// Route returns the service that an escaped path at an [Address] belongs to,
// or "", and the path within it. The longest prefix decides, so a service that
// lies around another never reaches into it. Of services with the same URL, it
// is the first that lists the request.
func (p *Policy) Route(address string, tls bool, method, path string) (service, rest string) {
	var prefix string
	path = plainPath(path)
	mounts := p.Mounts()[address]
	for _, m := range mounts {
		under, ok := strings.CutPrefix(path, m.Prefix)
		if !ok || m.TLS != tls || under != "" && under[0] != '/' || service != "" && m.Prefix != prefix {
			continue
		}
		if under = cmp.Or(under, "/"); len(mounts) == 1 || p.lists(m.Service, method, under) {
			return m.Service, under
		}
		service, rest, prefix = cmp.Or(service, m.Service), under, m.Prefix
	}
	return service, rest
}

// plainPath unescapes what needs no escape, so that /%61pi is under /api.
func plainPath(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	segments := strings.Split(path, "/")
	for i, raw := range segments {
		if text, err := url.PathUnescape(raw); err == nil {
			segments[i] = url.PathEscape(text)
		}
	}
	return strings.Join(segments, "/")
}

func (p *Policy) lists(service, method, path string) bool {
	s, problem := p.Service(service)
	texts, err := splitPath(path)
	return problem == nil && err == nil && len(s.routesTo(strings.ToUpper(method), texts)) > 0
}

// Address returns the one spelling, as HOST:PORT, of a URL's authority.
func Address(authority string, tls bool) string {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host, port = strings.Trim(authority, "[]"), ""
	}
	if port == "" && tls {
		port = "443"
	}
	return net.JoinHostPort(hostName(host), cmp.Or(strings.TrimLeft(cmp.Or(port, "80"), "0"), "0"))
}

func hostName(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String()
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}
