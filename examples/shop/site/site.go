// Package site is the shop's web site, and a host to Procura: it signs a
// customer in, hands the assistant that customer's grant, and shows
// confirmations on a page of its own, where the assistant has no say.
package site

import (
	"crypto/rand"
	_ "embed"
	"html/template"
	"log"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"
)

//go:embed pages.html
var pages string

const (
	cookieName = "shop_visit"
	maxForm    = 4 << 10
)

type site struct {
	host  caller // holds the host's key, which the assistant never gets
	pages *template.Template

	mu     sync.Mutex
	visits map[string]*visit // by cookie
}

// A visit lasts from a sign-in until its grant ends.
type visit struct {
	User    string
	session string
	expires time.Time

	mu        sync.Mutex
	assistant assistant
	Chat      []message
}

// An approval is the gate's account of what a customer is asked.
type approval struct {
	Status     string         `json:"status"`
	Digest     string         `json:"digest"`
	Approver   string         `json:"approver"`
	Tool       string         `json:"tool"`
	Facts      map[string]any `json:"facts"`
	AgentWords map[string]any `json:"agent_words"`
	Warnings   []string       `json:"warnings"`
}

// New returns the site. hostKey is from `procura host add`.
func New(gateURL, hostKey string) http.Handler {
	s := &site{host: caller{gateURL, hostKey}, pages: template.Must(template.New("").Parse(pages)), visits: map[string]*visit{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /sign-in", s.signIn)
	mux.Handle("POST /sign-out", s.signedIn(s.signOut))
	mux.Handle("GET /{$}", s.signedIn(func(w http.ResponseWriter, _ *http.Request, v *visit) { s.show(w, http.StatusOK, "chat", v, nil) }))
	mux.Handle("POST /chat", s.signedIn(s.chat))
	mux.Handle("GET /confirm/{id}", s.signedIn(s.showApproval))
	mux.Handle("POST /confirm/{id}", s.signedIn(s.answerApproval))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxForm))
}

// signIn takes the visitor's word, where a real site checks a password.
func (s *site) signIn(w http.ResponseWriter, r *http.Request) {
	var grant struct {
		Token   string    `json:"token"`
		Session string    `json:"session_id"`
		Expires time.Time `json:"expires_at"`
	}
	user := r.PostFormValue("user")
	err := s.host.do(http.MethodPost, "/v1/grants", map[string]any{
		"user": user, "agent": "shop-assistant", "purpose": "support chat",
		"services": []string{"shop"}, "scopes": []string{"orders:read", "returns:create", "address:update"},
	}, &grant)
	if err != nil {
		s.show(w, http.StatusBadGateway, "problem", nil, err)
		return
	}
	cookie := rand.Text()
	s.mu.Lock()
	maps.DeleteFunc(s.visits, func(_ string, v *visit) bool { return time.Now().After(v.expires) })
	s.visits[cookie] = &visit{
		User: user, session: grant.Session, expires: grant.Expires,
		assistant: assistant{grant: caller{s.host.gateURL, grant.Token}, waiting: map[string]write{}},
	}
	s.mu.Unlock()
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: cookie, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// signedIn gives a handler its customer, who comes from the cookie and never from a form or the chat.
func (s *site) signedIn(handle func(http.ResponseWriter, *http.Request, *visit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var v *visit
		if cookie, err := r.Cookie(cookieName); err == nil {
			s.mu.Lock()
			v = s.visits[cookie.Value]
			s.mu.Unlock()
		}
		if v == nil || time.Now().After(v.expires) {
			s.show(w, http.StatusOK, "sign-in", nil, nil)
			return
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		handle(w, r, v)
	}
}

func (s *site) signOut(w http.ResponseWriter, r *http.Request, v *visit) {
	s.mu.Lock()
	maps.DeleteFunc(s.visits, func(_ string, other *visit) bool { return other == v })
	s.mu.Unlock()
	if err := s.host.do(http.MethodDelete, "/v1/sessions/"+v.session, nil, nil); err != nil {
		s.show(w, http.StatusBadGateway, "problem", nil, err)
		return
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (s *site) chat(w http.ResponseWriter, r *http.Request, v *visit) {
	said := r.PostFormValue("text")
	v.Chat = append(v.Chat, message{FromCustomer: true, Text: said}, v.assistant.answer(said))
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func approvalPath(r *http.Request) string {
	return "/v1/approvals/" + url.PathEscape(r.PathValue("id"))
}

// showApproval builds the page from the gate's facts. The host's key reads any
// customer's approval, so the site must check whose it is.
func (s *site) showApproval(w http.ResponseWriter, r *http.Request, v *visit) {
	var a approval
	if err := s.host.do(http.MethodGet, approvalPath(r), nil, &a); err != nil || a.Approver != v.User {
		s.show(w, http.StatusNotFound, "problem", v, "You have no such confirmation.")
		return
	}
	s.show(w, http.StatusOK, "confirm", v, a)
}

// answerApproval names the customer and the digest that the page showed. The gate checks both.
func (s *site) answerApproval(w http.ResponseWriter, r *http.Request, v *visit) {
	answer := map[string]string{"user": v.User, "digest": r.PostFormValue("digest"), "decision": r.PostFormValue("decision")}
	if err := s.host.do(http.MethodPost, approvalPath(r), answer, nil); err != nil {
		s.show(w, http.StatusForbidden, "problem", v, err)
		return
	}
	id := r.PathValue("id")
	for i := range v.Chat {
		if v.Chat[i].ApprovalID == id {
			v.Chat[i].ApprovalID = ""
		}
	}
	if write, ok := v.assistant.waiting[id]; ok {
		delete(v.assistant.waiting, id)
		v.Chat = append(v.Chat, v.assistant.attempt(write))
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (s *site) show(w http.ResponseWriter, status int, page string, v *visit, subject any) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "script-src 'none'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	data := struct {
		Visit   *visit
		Subject any
	}{v, subject}
	if err := s.pages.ExecuteTemplate(w, page, data); err != nil {
		log.Printf("showing %s: %v", page, err)
	}
}
