package proxy

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/pktline"
	"github.com/procura/procura/internal/policy"
	"github.com/procura/procura/internal/redact"
)

// refuseGit answers git in a form that it prints as `remote:` text, since it
// shows nothing of a problem object. It reports false for any other client.
func refuseGit(w http.ResponseWriter, a *action.Action, p *action.Problem) bool {
	text := fmt.Appendf(nil, "procura: %s (%s, %s)\nprocura: %s\n", redact.Visible(p.Public().Detail), p.Code, p.ActionID, p.Next)
	status, mediaType, body := http.StatusOK, "", []byte(nil)
	switch post := a.Method == http.MethodPost; {
	case !strings.HasPrefix(a.Header.Get("User-Agent"), "git/"), p.Code == action.InvalidToken:
		return false
	case post && p.Code == action.UpstreamFailed: // it may have gone through
		return false
	case post && strings.HasSuffix(a.Path, "/git-receive-pack"):
		mediaType, body = "application/x-git-receive-pack-result", refusedPush(a, text, p.Code)
	case post && strings.HasSuffix(a.Path, "/git-upload-pack"):
		mediaType, body = "application/x-git-upload-pack-result", pktline.Append(nil, text, []byte("ERR ")...)
	default: // on a 401, git would ask for a password
		status, mediaType, body = max(p.Status, http.StatusForbidden), "text/plain; charset=utf-8", text
	}
	// git reads no answer until it has sent its whole pack.
	_, _ = io.CopyN(io.Discard, a.Body.Reader(), policy.MaxSpooled)
	w.Header().Set("Procura-Problem", string(p.Code))
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller has gone
	return true
}

// refusedPush returns what git-receive-pack would, had a hook declined each ref.
func refusedPush(a *action.Action, text []byte, code action.Code) []byte {
	push, _ := policy.ReadPush(a.Body, a.Header) // git takes a ref with no report to have failed
	report := pktline.Append(nil, []byte("unpack ok\n"))
	for _, ref := range push.Refs {
		report = pktline.Append(report, fmt.Appendf(nil, "ng %s procura: %s\n", ref.Name, code))
	}
	report = append(report, pktline.Flush...)
	if !slices.Contains(push.Capabilities, "side-band-64k") {
		return append(pktline.Append(nil, text, []byte("ERR ")...), pktline.Flush...)
	}
	out := pktline.Append(nil, text, pktline.ProgressBand)
	return append(pktline.Append(out, report, pktline.DataBand), pktline.Flush...)
}
