package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// seatbeltBase refuses everything but reading and running. The keychain, the pasteboard, Apple events and launchd
// are Mach services, and stay out of reach because they are not listed.
const seatbeltBase = `(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read* sysctl-read ipc-posix-sem pseudo-tty)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent"))
(deny file-read* (regex #"^/dev/ttys"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
`

// seatbeltProfile is the macOS profile for spec, where a later rule overrides an earlier one. gate is the port of the
// listener, or 0, and terminal the command's own device, if any. It is built on every system so that it can be tested.
func seatbeltProfile(spec Spec, gate int, terminal string) string {
	var b strings.Builder
	b.WriteString(seatbeltBase)
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	rule := func(action, filter, name string) {
		fmt.Fprintf(&b, "(%s (%s \"%s\"))\n", action, filter, quote.Replace(name))
	}
	if terminal != "" {
		rule("allow file-read* file-write-data file-ioctl", "literal", terminal)
	}
	b.WriteString("(deny file-ioctl (ioctl-command TIOCSTI))\n")
	for _, dir := range spec.Write {
		rule("allow file-write*", "subpath", dir)
	}
	// Loopback is shared with the host here, so only named ports are open.
	for _, port := range slices.Concat(spec.Ports, []int{gate}) {
		if port != 0 {
			rule("allow network-outbound", "remote tcp", fmt.Sprint("localhost:", port))
		}
	}
	for _, port := range spec.Ports {
		rule("allow network-bind network-inbound", "local tcp", fmt.Sprint("localhost:", port))
	}
	deny := func(action string, names []string) {
		for _, given := range names {
			for _, name := range slices.Compact([]string{given, resolve(given)}) {
				rule(action, "subpath", name)
				// Renaming a folder above it would take it out from under the rule.
				for dir := filepath.Dir(name); within(dir, spec.Write...); dir = filepath.Dir(dir) {
					rule("deny file-write-unlink file-write-create", "literal", dir)
				}
			}
		}
	}
	deny("deny file-write*", slices.DeleteFunc(slices.Clone(spec.ReadOnly), func(name string) bool {
		return !within(name, spec.Write...) && !within(resolve(name), spec.Write...)
	}))
	deny("deny file-read-data file-read-xattr file-write*", slices.Concat(spec.Hide, spec.Lock))
	return b.String()
}

// resolve follows the links in as much of name as exists.
func resolve(name string) string {
	if real, err := filepath.EvalSymlinks(name); err == nil {
		return real
	}
	if dir := filepath.Dir(name); dir != name {
		return filepath.Join(resolve(dir), filepath.Base(name))
	}
	return name
}
