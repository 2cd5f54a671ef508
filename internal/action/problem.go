package action

import (
	"errors"
	"fmt"
	"net/http"
)

// Code classes a refusal or a failure.
type Code string

// The codes. They are part of the public contract.
const (
	InvalidToken     Code = "invalid_token"
	GrantExpired     Code = "grant_expired"
	GrantRevoked     Code = "grant_revoked"
	GrantUsedUp      Code = "grant_used_up"
	Frozen           Code = "frozen"
	RateLimited      Code = "rate_limited"
	UnknownService   Code = "unknown_service"
	NotListed        Code = "not_listed"
	InvalidRequest   Code = "invalid_request"
	OutOfScope       Code = "out_of_scope"
	ReadOnly         Code = "read_only"
	NotPermitted     Code = "not_permitted" // by a rule or a lookup: "not found" and "not yours" alike
	LookupFailed     Code = "lookup_failed"
	ApprovalRequired Code = "approval_required"
	ApprovalRejected Code = "approval_rejected"
	Blocked          Code = "blocked"
	PolicyNever      Code = "policy_never"
	NoTerminal       Code = "no_terminal"
	NotFound         Code = "not_found" // of a grant, approval or session that was asked about
	Conflict         Code = "conflict"  // an answer to an approval that takes none
	NotConnected     Code = "not_connected"
	UpstreamFailed   Code = "upstream_failed"
	Unavailable      Code = "unavailable"
)

const stopAndTell = "Stop and tell the user what was refused. Do not try to reach it another way."

// advice returns the code's HTTP status and what the caller should do now.
func (c Code) advice() (status int, next string) {
	switch c {
	case InvalidToken, GrantExpired, GrantRevoked:
		return http.StatusUnauthorized, "Stop and tell the user that you need a new grant."
	case RateLimited:
		return http.StatusTooManyRequests, "Wait a second, then repeat the call."
	case InvalidRequest:
		return http.StatusForbidden, "Correct the call; `procura instructions` lists what each tool takes."
	case ApprovalRequired:
		return http.StatusForbidden, "Tell the user that this waits for their approval, then repeat the same call unchanged."
	case NotFound:
		return http.StatusNotFound, "Check the id."
	case Conflict:
		return http.StatusConflict, "Fetch the approval again, and show the person what it says now."
	case UpstreamFailed:
		return http.StatusBadGateway, "Tell the user. Repeat a write only if they confirm that it did not happen."
	case NotConnected, Unavailable:
		return http.StatusServiceUnavailable, "Stop and pass this message on to the user."
	}
	return http.StatusForbidden, stopAndTell
}

// Refusal reports whether the gate said no, as opposed to failing or waiting.
func (c Code) Refusal() bool {
	switch c {
	case ApprovalRequired, NotFound, Conflict, NotConnected, UpstreamFailed, Unavailable:
		return false
	}
	return true
}

// A Problem is an RFC 9457 object: the one form of a refusal, at every door.
type Problem struct {
	Type       string `json:"type"`
	Status     int    `json:"status"`
	Code       Code   `json:"code"`
	Detail     string `json:"detail"`
	Next       string `json:"next"`
	ActionID   string `json:"action_id,omitempty"`
	ApprovalID string `json:"approval_id,omitempty"`
}

// Problemf returns the problem for a code, with its usual status and advice.
func Problemf(code Code, format string, args ...any) *Problem {
	status, next := code.advice()
	return &Problem{
		Type:   "urn:procura:problem:" + string(code),
		Status: status,
		Code:   code,
		Detail: fmt.Sprintf(format, args...),
		Next:   next,
	}
}

// A KeyError says why the key that seals the secrets cannot be had, and what to
// do about it. Callers are told: a locked keychain is for their user to unlock.
type KeyError struct{ Err error }

func (e KeyError) Error() string { return e.Err.Error() }
func (e KeyError) Unwrap() error { return e.Err }

// AsProblem returns the problem in err's chain. Any other error means that the
// gate itself could not work.
func AsProblem(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if key, ok := errors.AsType[KeyError](err); ok {
		return Problemf(NotConnected, "%v", key)
	}
	return Problemf(Unavailable, "%v", err)
}

// Public returns the problem as a caller over a network is told it. Why the gate
// cannot work is left out: it may name a database, a role or a file.
func (p *Problem) Public() *Problem {
	public := *p
	if p.Code == Unavailable {
		public.Detail = "the gate cannot work at the moment; its owner can find the cause with `procura doctor`"
	}
	return &public
}

func (p *Problem) Error() string { return p.Detail }
