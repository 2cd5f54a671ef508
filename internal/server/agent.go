package server

import (
	"net/http"
	"strings"

	"github.com/procura/procura/internal/action"
)

// api serves /api/SERVICE/PATH. target is what follows /api/, as it was sent.
func (s *Server) api(w http.ResponseWriter, r *http.Request, target string) {
	a := &action.Action{Kind: action.HTTP, Door: "api", Method: r.Method, Header: r.Header}
	target, a.Query, _ = strings.Cut(target, "?")
	a.Service, a.Path, _ = strings.Cut(target, "/")
	a.Path = "/" + a.Path
	if r.ContentLength != 0 {
		a.Body = action.NewBody(bodyOf(w, r), r.ContentLength)
	}
	s.do(w, r, a)
}

func (s *Server) do(w http.ResponseWriter, r *http.Request, a *action.Action) {
	reply, err := s.gate.Do(r.Context(), CallerOf(r), a)
	if err != nil {
		WriteProblem(w, err)
		return
	}
	WriteReply(w, reply)
}
