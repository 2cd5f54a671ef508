// Package shop is a small real service to put behind Procura: orders, returns
// and address changes for two customers, kept in memory.
package shop

import (
	"crypto/subtle"
	_ "embed"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/toolauth"
)

// Policy is policy.yaml, which expects the shop at [URL].
//
//go:embed policy.yaml
var Policy string

// Address is where the shop listens unless told otherwise, and URL is its API there.
const (
	Address = "127.0.0.1:8443"
	URL     = "https://" + Address + "/api"
)

const maxBody = 4 << 10

// A Shop is safe for concurrent use.
type Shop struct {
	mu      sync.Mutex
	orders  []Order
	returns []Return
}

// New returns a shop that holds [Orders].
func New() *Shop { return &Shop{orders: Orders()} }

// Returns lists the returns that were started, oldest first.
func (s *Shop) Returns() []Return {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.returns)
}

// WithKey serves the API to whoever has the key. Like most API keys it opens
// every customer's orders, so only the gate's policy keeps customers apart.
func (s *Shop) WithKey(key string) http.Handler {
	api := s.routes(func(*http.Request, *Order, string) bool { return true })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+key)) != 1 {
			refuse(w, http.StatusUnauthorized, "the API key is missing or wrong")
			return
		}
		api.ServeHTTP(w, r)
	})
}

// WithGate serves the API to the tokens that a gate signs for `auth: delegated`.
// They name the customer, so the shop keeps customers apart whatever the policy says.
func (s *Shop) WithGate(gateURL string) http.Handler {
	auth := toolauth.New(gateURL+"/.well-known/jwks.json", "shop")
	return auth.Require("", s.routes(func(r *http.Request, o *Order, scope string) bool {
		claims := toolauth.From(r.Context())
		// A read takes any scope: the gate looks an order up under that of the write that it checks.
		return claims.User == o.Customer && (scope == "" || slices.Contains(claims.Scopes, scope))
	}))
}

// access reports whether a request may touch an order. Scope is empty for a read.
type access func(r *http.Request, o *Order, scope string) bool

func (s *Shop) routes(may access) http.Handler {
	// onOrder answers "not yours" as it answers "not found".
	onOrder := func(scope string, handle func(http.ResponseWriter, *http.Request, *Order)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			i := slices.IndexFunc(s.orders, func(o Order) bool { return o.ID == r.PathValue("order") })
			if i < 0 || !may(r, &s.orders[i], scope) {
				refuse(w, http.StatusNotFound, "there is no such order")
				return
			}
			handle(w, r, &s.orders[i])
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/orders", func(w http.ResponseWriter, r *http.Request) { s.list(w, r, may) })
	mux.Handle("GET /api/orders/{order}", onOrder("", func(w http.ResponseWriter, _ *http.Request, o *Order) { reply(w, http.StatusOK, o) }))
	mux.Handle("POST /api/orders/{order}/returns", onOrder("returns:create", s.startReturn))
	mux.Handle("PUT /api/orders/{order}/address", onOrder("address:update", changeAddress))
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		mux.ServeHTTP(w, r)
	}), maxBody)
}

// list answers with a customer's orders, which all fit on the first page.
func (s *Shop) list(w http.ResponseWriter, r *http.Request, may access) {
	query := r.URL.Query()
	firstPage := !query.Has("page") || query.Get("page") == "1"
	var orders []Order
	for _, o := range s.orders {
		if firstPage && o.Customer == query.Get("customer") && may(r, &o, "") {
			o.Card = Card{}
			orders = append(orders, o)
		}
	}
	reply(w, http.StatusOK, map[string][]Order{"orders": orders})
}

func (s *Shop) startReturn(w http.ResponseWriter, r *http.Request, o *Order) {
	var asked struct {
		Item   string `json:"item"`
		Reason string `json:"reason"`
	}
	err := json.UnmarshalRead(r.Body, &asked)
	i := slices.IndexFunc(o.Items, func(item Item) bool { return item.ID == asked.Item })
	switch {
	case err != nil || i < 0:
		refuse(w, http.StatusBadRequest, `send {"item": ID, "reason": TEXT}, with an item of this order`)
	case o.Status != "delivered":
		refuse(w, http.StatusConflict, "the order has not been delivered")
	case slices.ContainsFunc(s.returns, func(old Return) bool { return old.Order == o.ID && old.Item == asked.Item }):
		refuse(w, http.StatusConflict, "that item is being returned already")
	default:
		started := Return{"r" + strconv.Itoa(len(s.returns)+1), o.ID, asked.Item, asked.Reason, o.Items[i].Price}
		s.returns = append(s.returns, started)
		reply(w, http.StatusCreated, started)
	}
}

func changeAddress(w http.ResponseWriter, r *http.Request, o *Order) {
	var asked struct {
		Address string `json:"address"`
	}
	switch err := json.UnmarshalRead(r.Body, &asked); {
	case err != nil || strings.TrimSpace(asked.Address) == "":
		refuse(w, http.StatusBadRequest, `send {"address": TEXT}`)
	case o.Status != "processing":
		refuse(w, http.StatusConflict, "the order has left already")
	default:
		o.Address = asked.Address
		reply(w, http.StatusOK, map[string]string{"id": o.ID, "address": o.Address})
	}
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value, json.Deterministic(true)) // fails only if the caller has gone
}

func refuse(w http.ResponseWriter, status int, why string) {
	reply(w, status, map[string]string{"error": why})
}
