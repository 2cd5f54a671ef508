package policy

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Notify says who is told when an action waits for approval.
type Notify struct {
	// Webhook is only an origin. The rest of such a URL is a secret, and is kept as one.
	Webhook string `json:"webhook,omitempty"`
	// Console is the address that a message links to.
	Console string `json:"console,omitempty"`
}

func (r *reader) notify(n *yaml.Node, to *Notify) {
	r.fields(n, "notify", keys{
		"webhook": func(n *yaml.Node) {
			if to.Webhook = strings.TrimRight(r.url(n), "/"); strings.Count(to.Webhook, "/") > 2 {
				r.fail(n, "a webhook's path is a secret: write only its scheme and host here, and give the whole URL to `procura webhook`")
			}
		},
		"console": func(n *yaml.Node) { to.Console = strings.TrimRight(r.url(n), "/") },
	})
}
