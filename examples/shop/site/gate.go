package site

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

// A caller speaks to the gate with one credential: the site's key, or one
// customer's grant. It is plain HTTP, as it would be in any language.
type caller struct{ gateURL, bearer string }

// A refusal is the gate's problem object, or the shop's own error.
type refusal struct {
	Code       string `json:"code"`
	Detail     string `json:"detail"`
	ApprovalID string `json:"approval_id"`
	ShopError  string `json:"error"`
}

func (r *refusal) Error() string { return cmp.Or(r.Detail, r.ShopError) }

// do sends in as JSON and decodes the answer into out. Either may be nil.
func (c caller) do(method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		text, err := json.Marshal(in, json.Deterministic(true))
		if err != nil {
			return err
		}
		body = bytes.NewReader(text)
	}
	request, err := http.NewRequest(method, c.gateURL+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.bearer)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return fmt.Errorf("reaching the gate: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		r := &refusal{ShopError: response.Status}
		_ = json.UnmarshalRead(response.Body, r) // else the status is all that is known
		return r
	}
	if out == nil {
		return nil
	}
	return json.UnmarshalRead(response.Body, out)
}
