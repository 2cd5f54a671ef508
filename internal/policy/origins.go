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
		for _, name := range p.ServiceNames() {
			s, problem := p.Service(name)
			if problem != nil {
				continue
			}
			if u, err := url.Parse(s.URL); err == nil && u.Host != "" {
				at := Address(u.Host, u.Scheme == "https")
				p.mounts[at] = append(p.mounts[at], Mount{name, u.Scheme == "https", u.EscapedPath()})
			}
		}
		for _, mounts := range p.mounts {
			slices.SortStableFunc(mounts, func(a, b Mount) int { return len(b.Prefix) - len(a.Prefix) })
		}
	})
	return p.mounts
}

// Cut returns the part of an escaped path that is the service's own.
func (m Mount) Cut(path string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, m.Prefix)
	return cmp.Or(rest, "/"), ok && (rest == "" || rest[0] == '/')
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
