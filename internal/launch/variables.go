package launch

import (
	_ "embed"
	"net/url"
	"os"
	"strings"

	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/sandbox"
)

// placeholder stands where a program insists on a key. The gate drops it.
const placeholder = "procura-placeholder"

// A keyed is a well-known service whose clients look for a key in a variable.
type keyed struct {
	name, host string
	variables  []string
}

var keyedServices = []keyed{
	{"github", "api.github.com", []string{"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"}},
	{"anthropic", "api.anthropic.com", []string{"ANTHROPIC_API_KEY"}},
	{"openai", "api.openai.com", []string{"OPENAI_API_KEY"}},
	{"gemini", "generativelanguage.googleapis.com", []string{"GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"}},
}

// find returns the URL at which a well-known service is connected, under its
// own name or at its own host, or else "".
func find(s *gate.Surroundings, name string) string {
	for _, k := range keyedServices {
		for _, service := range s.Services {
			if k.name == name && (service.Name == name || strings.HasPrefix(service.URL+"/", "https://"+k.host+"/")) {
				return service.URL
			}
		}
	}
	return ""
}

func (n *Network) placeKeys(spec *sandbox.Spec) {
	for _, k := range keyedServices {
		if find(n.Surroundings, k.name) != "" {
			spec.Env = append(spec.Env, assign(placeholder, k.variables...)...)
		}
	}
}

func assign(value string, names ...string) (env []string) {
	for _, name := range names {
		env = append(env, name+"="+value)
	}
	return env
}

func proxyVariables(proxy, direct string) []string {
	env := assign(proxy, "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy",
		"npm_config_proxy", "npm_config_https_proxy", "CARGO_HTTP_PROXY")
	return append(append(env, assign(direct, "NO_PROXY", "no_proxy")...), "NODE_USE_ENV_PROXY=1")
}

//go:embed fetch.cjs
var fetchScript string

// proxyFetch has an older Node's fetch use the proxy, as NODE_USE_ENV_PROXY does for a newer one.
func proxyFetch(spec *sandbox.Spec) {
	const script = sandbox.Private + "/fetch.cjs"
	addFile(spec, script, fetchScript)
	spec.Env = append(spec.Env, strings.TrimSpace("NODE_OPTIONS=--require="+script+" "+spec.Getenv("NODE_OPTIONS")))
}

// trust gives programs the proxy's CA, and the machine's own roots for the hosts
// that are tunnelled to.
func (n *Network) trust(spec *sandbox.Spec) {
	if n.CA == "" {
		return
	}
	const bundle, extra = sandbox.Private + "/ca-bundle.pem", sandbox.Private + "/ca.pem"
	own := n.CA + firstFile(spec.Getenv("NODE_EXTRA_CA_CERTS")) + "\n"
	addFile(spec, extra, own)
	addFile(spec, bundle, own+firstFile(spec.Getenv("SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"))
	spec.Env = append(spec.Env, "NODE_EXTRA_CA_CERTS="+extra)
	spec.Env = append(spec.Env, assign(bundle, "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE",
		"PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT")...)
}

// firstFile returns the certificates of the first file that has any. It leaves
// out whatever else is there, which may be a key that the sandbox hides.
func firstFile(names ...string) string {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	for _, name := range names {
		text, _ := os.ReadFile(name) // most are missing
		var all strings.Builder
		for _, block := range strings.Split(string(text), begin)[1:] {
			if body, _, whole := strings.Cut(block, end); whole {
				all.WriteString(begin + body + end + "\n")
			}
		}
		if all.Len() > 0 {
			return all.String()
		}
	}
	return ""
}

func addFile(spec *sandbox.Spec, name, text string) {
	if spec.Files == nil {
		spec.Files = map[string]string{}
	}
	spec.Files[name] = text
}

// configureGit sends a connected forge's SSH remotes to the gate, and turns off
// what needs a key. A new branch pushes without -u, which macOS could not record.
// It uses the one variable for this that clients do not take for a secret's.
func (n *Network) configureGit(spec *sandbox.Spec) {
	settings := []string{"http.proxyAuthMethod=basic", "credential.helper=", "commit.gpgSign=false", "tag.gpgSign=false", "push.autoSetupRemote=true"}
	for _, service := range n.Services {
		if u, err := url.Parse(service.URL); err == nil && service.Git {
			for _, ssh := range []string{"git@" + u.Hostname() + ":", "ssh://git@" + u.Hostname() + "/"} {
				settings = append(settings, "url."+service.URL+"/.insteadOf="+ssh)
			}
		}
	}
	all := spec.Getenv("GIT_CONFIG_PARAMETERS")
	for _, setting := range settings {
		all += " '" + strings.ReplaceAll(setting, "'", `'\''`) + "'"
	}
	spec.Env = append(spec.Env, "GIT_CONFIG_PARAMETERS="+strings.TrimSpace(all))
}
