package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procura/procura/internal/admin"
	"github.com/procura/procura/internal/hook"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
	"github.com/procura/procura/internal/sandbox"
	"github.com/procura/procura/internal/shell"
)

// importServers is connect --from. A server that cannot be moved keeps its entry, keys and all.
func (a *app) importServers(ctx context.Context, owner admin.Admin, allow []string, m *mcpFlags) error {
	servers, err := hook.ReadServers(m.from)
	if err != nil {
		return err
	}
	for _, host := range m.server.Hosts {
		if name, _, ok := strings.Cut(host, "="); !ok || servers[name].Command == "" {
			return usagef("with --from, --host takes SERVER=HOST, where SERVER has a command in the file")
		}
	}
	moved, left := map[string]hook.Moved{}, 0
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		entry := servers[name]
		if strings.HasPrefix(filepath.Base(entry.Command), "procura") || string(entry.Rest["disabled"]) == "true" {
			continue
		}
		im, err := a.importServer(ctx, owner, name, entry, allow, m)
		if err != nil {
			left++
			a.notef("procura: %s stays as it is: %v", name, err)
			continue
		}
		moved[name] = hook.Moved{Service: im.Name, Keyless: im.keyless}
	}
	if err = a.offerRedirect(m, moved); err == nil && left > 0 {
		err = fmt.Errorf("%d of the servers in %s could not be moved", left, m.from)
	}
	return err
}

func (a *app) importServer(ctx context.Context, owner admin.Admin, name string, entry hook.Server, allow []string, m *mcpFlags) (*imported, error) {
	im, err := translate(name, entry, m.from)
	if err != nil {
		return nil, err
	}
	if err := a.askHosts(im, name, m.server.Hosts); err != nil {
		return nil, err
	}
	current, err := owner.Gate.Store.Policy()
	if err != nil {
		return nil, err
	}
	s, _ := current.Service(im.Name)
	if s != nil && (s.MCP == nil || s.MCP.URL != im.MCP.URL || !slices.Equal(s.MCP.Command, im.MCP.Command)) {
		return nil, fmt.Errorf("the policy has another service named %s; rename the entry, or disconnect that", im.Name)
	}
	service, err := owner.Draft(im.Connection)
	if err == nil {
		err = a.storeConnection(ctx, owner, im.Connection, im.entered)
	}
	if err != nil {
		return nil, err
	}
	if err = a.acceptOffers(ctx, owner, service, "", allow, m); err != nil && s == nil {
		a.notef("  - service %s", im.Name)
		err = errors.Join(err, owner.Disconnect(im.Name, ""))
	}
	return im, err
}

// askHosts asks before the keys are sealed, since they are bound to the hosts too.
func (a *app) askHosts(im *imported, name string, flags []string) error {
	for _, flag := range flags {
		if host, ok := strings.CutPrefix(flag, name+"="); ok {
			im.MCP.Hosts = append(im.MCP.Hosts, host)
		}
	}
	switch {
	case im.MCP.Command == nil || len(im.MCP.Hosts) > 0:
	case isTerminal(a.stdin):
		answer, err := a.ask("Hosts that " + redact.Visible(name) + " needs, such as api.example.com (Enter for none): ")
		im.MCP.Hosts = strings.FieldsFunc(answer, isSeparator)
		return err
	default:
		a.notef("%s gets no network; if it needs one, import it with --host %[1]s=HOST before the file is rewritten.", name)
	}
	return nil
}

func (a *app) offerRedirect(m *mcpFlags, moved map[string]hook.Moved) error {
	if len(moved) == 0 {
		a.notef("Nothing was moved.")
		return nil
	}
	if !m.rewrite && !a.confirm("Point "+m.from+" at Procura, and take the keys out of it?") {
		a.notef("%s is unchanged, and still holds its keys. To point it at Procura: procura connect --from %s --rewrite", m.from, shell.Quote(m.from))
		return nil
	}
	s, err := setupOf("")
	if err == nil {
		err = hook.Redirect(m.from, s.Binary, moved)
	}
	if err == nil {
		a.notef("Changed %s; restart its client. The old entries, without their keys, are in %s.", m.from, hook.WayBack(m.from))
	}
	return err
}

// An imported is a client's entry as a connection.
type imported struct {
	admin.Connection
	entered *admin.Credentials
	keyless hook.Server
	unset   []string // the variables that it refers to and that have no value here
}

func translate(name string, entry hook.Server, file string) (im *imported, err error) {
	im = &imported{Connection: admin.Connection{Name: policy.NameFor(name), MCP: &policy.MCPServer{}}, keyless: entry}
	rest := fmt.Sprintf("%s", entry.Rest)
	switch address := cmp.Or(entry.HTTPURL, entry.URL); {
	case entry.Type == "sse":
		err = errors.New("it uses MCP's old SSE transport; give it the server's streamable HTTP URL")
	case entry.Rest["oauth"] != nil || entry.Rest["envFile"] != nil || entry.Rest["headersHelper"] != nil || redact.Keys(rest) != rest:
		err = errors.New("it has credentials in a place other than `env` and `headers`; connect it by hand")
	case entry.Command != "" && address == "" && len(entry.Headers) == 0:
		err = im.local(entry, file)
	case entry.Command == "" && address != "" && len(entry.Env) == 0:
		err = im.remote(entry, address)
	default:
		err = errors.New("it needs either a `command` with its `env`, or a `url` with its `headers`")
	}
	if len(im.unset) > 0 {
		err = fmt.Errorf("it refers to %s, which is not set here", strings.Join(im.unset, ", "))
	}
	return im, err
}

// expand replaces ${NAME}, ${NAME:-default} and ${env:NAME}, and a value that is all $NAME.
func (im *imported) expand(text string) string {
	reference := regexp.MustCompile(`\$\{(?:env:)?(\w+)(:-[^}]*)?\}|^\$([A-Z_][A-Z0-9_]*)$`)
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		value := os.Getenv(parts[1] + parts[3])
		if value == "" && parts[2] == "" {
			im.unset = append(im.unset, parts[1]+parts[3])
		}
		return cmp.Or(value, strings.TrimPrefix(parts[2], ":-"))
	})
}

func (im *imported) local(entry hook.Server, file string) (err error) {
	base, err := filepath.Abs(cmp.Or(entry.Cwd, filepath.Dir(file)))
	if err != nil {
		return err
	}
	for i, written := range append([]string{entry.Command}, entry.Args...) {
		word := im.expand(written)
		if word != written && !filepath.IsAbs(word) {
			return errors.New("its command takes a variable's value, which may be a key, and any process could read that there; connect it by hand")
		}
		info, err := os.Stat(filepath.Join(base, word))
		isScript := err == nil && info.Mode().IsRegular() && !filepath.IsAbs(word) && (i > 0 || strings.Contains(word, "/"))
		if isScript || word == "." || strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") {
			word = filepath.Join(base, word)
		}
		if im.MCP.Command = append(im.MCP.Command, word); i > 0 {
			im.open(word)
		}
	}
	secrets := map[string]string{}
	im.MCP.Env, im.keyless.Env = map[string]string{}, maps.Clone(entry.Env)
	for _, name := range slices.Sorted(maps.Keys(entry.Env)) {
		switch value := im.expand(string(entry.Env[name])); {
		case value == "":
		case mayBeKey(name, value):
			secrets[name], im.keyless.Env[name] = value, hook.Text("${"+name+"}")
			im.MCP.Secrets = append(im.MCP.Secrets, name)
		default:
			im.MCP.Env[name] = value
		}
	}
	if len(secrets) > 0 {
		im.entered, err = admin.EnvCredentials(secrets)
	}
	return err
}

// open gives the server the folder that an argument names, or a script's project to read.
func (im *imported) open(word string) {
	home, _ := os.UserHomeDir() // without one, starting it fails
	if rest, ok := strings.CutPrefix(word, "~/"); ok {
		word = filepath.Join(home, rest)
	}
	switch info, err := os.Stat(word); {
	case err != nil || !filepath.IsAbs(word):
	case info.IsDir():
		im.MCP.Write = append(im.MCP.Write, word)
	case filepath.Dir(word) == home:
		im.MCP.Read = append(im.MCP.Read, word)
	default:
		im.MCP.Read = append(im.MCP.Read, sandbox.FindProject(filepath.Dir(word), home))
	}
}

// settingWords end the names of variables that hold a setting rather than a key.
const settingWords = "DATABASE DB ENV FORMAT HOST LANG LEVEL LIMIT LOCALE MODE MODEL NAME PORT PROFILE REGION SCHEMA SIZE TIMEOUT TRANSPORT TZ USER USERNAME VERSION"

// mayBeKey sends every value to the vault but the plainly harmless ones. Those
// stay out because whatever is sealed is also struck from the server's results.
func mayBeKey(name, value string) bool {
	if pair := name + "=" + value; redact.Keys(pair) != pair {
		return true
	}
	if _, err := os.Stat(value); err == nil && filepath.IsAbs(value) {
		return false
	}
	lastWord := strings.ToUpper(name[strings.LastIndex(name, "_")+1:])
	isSetting := len(value) < 16 && slices.Contains(strings.Fields(settingWords), lastWord)
	isSwitch := len(value) <= 3 || strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
	return shell.SecretVariable(name) || !isSetting && !isSwitch
}

// remote takes the one header or parameter that an entry may have for its key.
func (im *imported) remote(entry hook.Server, address string) error {
	u, err := url.Parse(im.expand(address))
	if err != nil {
		return errors.New("its url is not a URL")
	}
	query := u.Query()
	u.RawQuery = ""
	im.MCP.URL, im.Auth = u.String(), "none"
	if len(query)+len(entry.Headers) > 1 || redact.Keys(im.MCP.URL) != im.MCP.URL {
		return errors.New("it has more than one header or parameter, or a key in its path; connect it by hand with --mcp-url and --auth")
	}
	reference := "${" + strings.ToUpper(strings.ReplaceAll(im.Name, "-", "_")) + "_KEY}"
	for name, value := range entry.Headers {
		im.Auth, im.entered = "header:"+name, &admin.Credentials{Secret: im.expand(value)}
		if token, ok := strings.CutPrefix(im.entered.Secret, "Bearer "); ok && strings.EqualFold(name, "Authorization") {
			im.Auth, im.entered.Secret, reference = "bearer", token, "Bearer "+reference
		}
		im.keyless.Headers = map[string]string{name: reference}
	}
	for name := range query {
		im.Auth, im.entered = "query:"+name, &admin.Credentials{Secret: query.Get(name)}
		keyless := im.MCP.URL + "?" + url.QueryEscape(name) + "=" + reference
		if im.keyless.URL, im.keyless.HTTPURL = keyless, ""; entry.HTTPURL != "" {
			im.keyless.URL, im.keyless.HTTPURL = "", keyless
		}
	}
	return nil
}
