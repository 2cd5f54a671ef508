package policy

import (
	_ "embed"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Registries is the entry of `hosts` that stands for the package registries.
const Registries = "registries"

//go:embed registries.txt
var registries string

// A hostPattern is one entry of an agent's `hosts`: a name, *.name, an address
// or a range of addresses, with a port or for any.
type hostPattern struct {
	name      string
	addresses netip.Prefix
	port      string
}

func parseHostPattern(text string) (h hostPattern, err error) {
	host := text
	if before, port, err := net.SplitHostPort(text); err == nil {
		if host, h.port = before, port; !isPort(port) {
			return h, errors.New("a port is a number from 1 to 65535")
		}
	}
	if h.addresses, err = netip.ParsePrefix(host); err == nil {
		return h, nil
	}
	host = hostName(strings.Trim(host, "[]"))
	if addr, err := netip.ParseAddr(host); err == nil {
		h.addresses, err = addr.Prefix(addr.BitLen())
		return h, err
	}
	if h.name = host; host != "*" && !isHostName(strings.TrimPrefix(host, "*.")) {
		return h, errors.New("it is neither a name nor an address")
	}
	return h, nil
}

func isPort(text string) bool {
	n, err := strconv.ParseUint(text, 10, 16)
	return err == nil && n > 0 && text[0] != '0'
}

// isHostName refuses a name that ends in a number, which some resolvers take
// for an address, as in 0x7f.1.
func isHostName(name string) bool {
	labels := strings.Split(name, ".")
	last := labels[len(labels)-1]
	return len(name) <= 253 && !slices.Contains(labels, "") && (last[0] < '0' || last[0] > '9') && holdsOnly(name, "-_.")
}

func (h hostPattern) matches(host, port string) bool {
	if h.port != "" && h.port != port {
		return false
	}
	if suffix, open := strings.CutPrefix(h.name, "*"); open {
		return strings.HasSuffix(host, suffix)
	}
	addr, _ := netip.ParseAddr(host)
	return h.name == host || h.addresses.Contains(addr)
}

// names reports whether the pattern itself names an address. A host name never
// does, since whoever runs its DNS chooses what it leads to.
func (h hostPattern) names(addr netip.Addr, port string) bool {
	return (h.port == "" || h.port == port) && (h.addresses.Contains(addr) || h.name == "localhost" && addr.IsLoopback())
}

func hostPatterns(entries []string) (patterns []hostPattern) {
	if slices.Contains(entries, Registries) {
		entries = slices.Concat(entries, strings.Split(registries, "\n"))
	}
	for _, entry := range entries {
		if h, err := parseHostPattern(entry); err == nil && entry != Registries { // or it is a comment
			patterns = append(patterns, h)
		}
	}
	return patterns
}

// ListsHost reports whether entries, written as under `hosts`, take in an [Address].
func ListsHost(entries []string, address string) bool {
	host, port, err := net.SplitHostPort(address)
	return err == nil && slices.ContainsFunc(hostPatterns(entries), func(h hostPattern) bool { return h.matches(host, port) })
}

// namesAddress reports whether entries, written as under `hosts`, name an address itself.
func namesAddress(entries []string, addr netip.Addr, port string) bool {
	return slices.ContainsFunc(hostPatterns(entries), func(h hostPattern) bool { return h.names(addr.Unmap(), port) })
}

func (r *reader) hosts(n *yaml.Node) (entries []string) {
	for _, item := range items(n) {
		entry := r.text(item)
		if _, err := parseHostPattern(entry); err != nil {
			r.fail(item, "%s is not a host: %v; write example.com, \"*.example.com\", 10.0.0.0/8, localhost:5432 or %s", quote(entry), err, Registries)
		}
		entries = append(entries, entry)
	}
	return entries
}

// IsPublic reports whether an address belongs to the open internet, as opposed
// to this machine, its networks or its cloud's metadata service.
func IsPublic(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if b := addr.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64 carries an IPv4 address
		addr = netip.AddrFrom4([4]byte(b[12:]))
	}
	if !addr.IsGlobalUnicast() || addr.IsPrivate() || addr.Is6() && !netip.MustParsePrefix("2000::/3").Contains(addr) {
		return false
	}
	return !slices.ContainsFunc([]string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"168.63.129.16/32",       // Azure's host agent
		"2001::/32", "2002::/16", // Teredo and 6to4, which carry any IPv4 address
	}, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
}
