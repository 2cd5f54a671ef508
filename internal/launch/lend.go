package launch

import (
	"crypto/subtle"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/server"
)

// Lend makes routes the network's, for calls as c. It returns what stands for c
// inside, as PROCURA_TOKEN, and is worth nothing once the network has stopped.
// The grant is c's own, so an approval outlasts the command that asked for it.
func (n *Network) Lend(routes http.Handler, c gate.Caller) (password string) {
	password = grant.NewToken("prp")
	n.Routes = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case subtle.ConstantTimeCompare([]byte(server.CallerOf(r).Token), []byte(password)) != 1:
			server.WriteProblem(w, action.Problemf(action.InvalidToken, "inside procura exec, the gate takes only the PROCURA_TOKEN that the command was started with"))
		case !lent(r.URL.Path):
			server.WriteProblem(w, action.Problemf(action.Blocked, "%.200q is not offered inside procura exec; give procura grant or revoke on its own", r.URL.Path))
		default:
			r.Header.Set("Authorization", "Bearer "+c.Token)
			routes.ServeHTTP(w, server.AsLocalUser(r, c.LocalUser))
		}
	})
	return password
}

// lent reports whether a route is one of the agent's commands'. Those for grants
// are left out: a token made inside would outlive the sandbox.
func lent(route string) bool {
	return slices.ContainsFunc([]string{
		"/api/", "/mcp/", "/v1/agent/calls/", "/v1/agent/approvals/", "/v1/agent/instructions/", "/v1/agent/notes/", "/v1/agent/requests/", "/v1/agent/shell/",
	}, func(prefix string) bool { return strings.HasPrefix(path.Clean(route)+"/", prefix) })
}
