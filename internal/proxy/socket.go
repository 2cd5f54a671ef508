package proxy

import (
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/procura/procura/internal/gate"
)

func opensSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket") && httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade")
}

// relaySocket passes on a service's yes to a WebSocket, and then its messages.
func relaySocket(w http.ResponseWriter, r *http.Request, reply *gate.Reply) {
	defer reply.Stream.Close()
	dropOwnHeaders(reply.Header)
	reply.Header.Set("Connection", "Upgrade")
	reply.Header.Set("Upgrade", "websocket")
	reply.Header.Set("Procura-Action-Id", reply.ActionID)
	var head strings.Builder
	_ = reply.Header.Write(&head) // a builder takes all
	if near, err := takeOver(w, "HTTP/1.1 101 Switching Protocols\r\n"+head.String()+"\r\n"); err == nil {
		relay(r.Context(), near, struct {
			io.ReadCloser
			io.Writer
		}{reply.Stream, reply.Socket})
	}
}

// dropOwnHeaders keeps a host from passing for the gate.
func dropOwnHeaders(h http.Header) {
	for name := range h {
		if strings.HasPrefix(name, "Procura-") {
			delete(h, name)
		}
	}
}
