package proxy

import (
	"net/http"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
)

func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, c gate.Caller, at origin) {
	flaw := action.Problemf(action.NotListed, "no service is connected at %s", at.address)
	_, err := p.gate.Do(r.Context(), c, &action.Action{Kind: action.HTTP, Door: door, Service: at.address, Flaw: flaw})
	challenge(w, err)
}
