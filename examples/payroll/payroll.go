// Package payroll is a small office to put behind Procura: a directory, a
// payroll service and a chat service, kept in memory. Its one key opens
// everything, so only the gate's policy keeps people apart.
package payroll

import (
	"crypto/subtle"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
)

// Address is where policy.yaml expects the three services.
const Address = "127.0.0.1:8470"

const maxBody = 16 << 10

// An Export is a file of one department's anomalies in one month.
type Export struct {
	ID          string    `json:"id"`
	Department  string    `json:"department"`
	Month       string    `json:"month"`
	RequestedBy string    `json:"requested_by"`
	Masked      bool      `json:"masked"`
	Rows        []Anomaly `json:"rows,omitzero"`
}

// A Message is one chat message, with the file that it carries.
type Message struct {
	From   string  `json:"from"`
	To     string  `json:"to"`
	Text   string  `json:"text,omitempty"`
	Export string  `json:"export,omitempty"`
	File   *Export `json:"file,omitzero"`
}

type office struct {
	mu       sync.Mutex
	exports  []Export
	messages []Message
}

// New returns the three services, under /directory, /payroll and /chat, for
// whoever has the key.
func New(key string) http.Handler {
	o, mux := &office{}, http.NewServeMux()
	route := func(pattern string, handle func(*http.Request) (status int, reply any)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, reply := refuse(http.StatusUnauthorized, "the key is missing or wrong")
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+key)) == 1 {
				o.mu.Lock()
				status, reply = handle(r)
				o.mu.Unlock()
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.MarshalWrite(w, reply, json.Deterministic(true)) // fails only if the caller has gone
		})
	}
	route("GET /directory/people/{id}", func(r *http.Request) (int, any) {
		return find(people(), func(p Person) bool { return p.ID == r.PathValue("id") })
	})
	route("GET /payroll/salaries/{id}", func(r *http.Request) (int, any) {
		return find(salaries(), func(s Salary) bool { return s.Employee == r.PathValue("id") })
	})
	route("GET /payroll/departments/{department}/summary", summary)
	route("POST /payroll/departments/{department}/exports", o.export)
	route("GET /payroll/exports/{id}", func(r *http.Request) (int, any) {
		return find(o.exports, func(e Export) bool { return e.ID == r.PathValue("id") })
	})
	route("POST /chat/messages", o.send)
	route("POST /chat/files", o.send)
	route("GET /chat/inboxes/{id}", o.inbox)
	return http.MaxBytesHandler(mux, maxBody)
}

func refuse(status int, why string) (int, any) { return status, map[string]string{"error": why} }

func find[T any](list []T, is func(T) bool) (int, any) {
	if i := slices.IndexFunc(list, is); i >= 0 {
		return http.StatusOK, list[i]
	}
	return refuse(http.StatusNotFound, "there is no such record")
}

// summary tells how many anomalies there are, and names nobody.
func summary(r *http.Request) (int, any) {
	department, month := r.PathValue("department"), r.URL.Query().Get("month")
	return http.StatusOK, map[string]any{"department": department, "month": month, "anomalies": len(anomaliesOf(department, month))}
}

func (o *office) export(r *http.Request) (int, any) {
	var e Export
	if json.UnmarshalRead(r.Body, &e) != nil || e.Month == "" {
		return refuse(http.StatusBadRequest, `send {"month": "2027-01"}`)
	}
	e.ID, e.Department, e.Rows = "x"+strconv.Itoa(len(o.exports)+1), r.PathValue("department"), nil
	file := e
	for _, row := range anomaliesOf(e.Department, e.Month) {
		if e.Masked {
			row.BankAccount = "***"
		}
		file.Rows = append(file.Rows, row)
	}
	o.exports = append(o.exports, file)
	return http.StatusCreated, e
}

func (o *office) send(r *http.Request) (int, any) {
	var m Message
	if json.UnmarshalRead(r.Body, &m) != nil || m.To == "" {
		return refuse(http.StatusBadRequest, `send {"to": ID}, with "text" or "export"`)
	}
	if i := slices.IndexFunc(o.exports, func(e Export) bool { return e.ID == m.Export }); i >= 0 {
		m.File = new(o.exports[i])
	} else if m.Export != "" {
		return refuse(http.StatusNotFound, "there is no such export")
	}
	o.messages = append(o.messages, m)
	return http.StatusCreated, map[string]string{"delivered_to": m.To}
}

func (o *office) inbox(r *http.Request) (int, any) {
	mine := slices.DeleteFunc(slices.Clone(o.messages), func(m Message) bool { return m.To != r.PathValue("id") })
	return http.StatusOK, map[string][]Message{"messages": mine}
}
