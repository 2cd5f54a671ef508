package console

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// An Authenticator says who is at the browser. It refuses with a problem whose
// code is [action.InvalidToken], and the page then asks for a new sign-in.
type Authenticator interface {
	// Redeem trades a code for a token, once.
	Redeem(ctx context.Context, code string) (token string, err error)
	// Viewer returns the holder of a token. It is asked on every request.
	Viewer(ctx context.Context, token string) (Viewer, error)
	// SignOut ends a token, if it is one.
	SignOut(ctx context.Context, token string) error
}

// A Viewer is a person who has signed in.
type Viewer struct {
	// User is the person as their grants name them.
	User grant.User
	Role Role
	// Name, if set, is shown in place of the id. Roles are those that can be an approver.
	Name  string
	Roles []string
}

// Role says what a viewer may do. One that is not listed may do nothing.
type Role string

// The roles.
const (
	// Owner has the command line's power, and so answers any approval.
	Owner Role = "owner"
	// Admin manages everything and can reject any action, but approves only as its approver.
	Admin Role = "admin"
	// Auditor reads everything and changes nothing.
	Auditor Role = "auditor"
	// Member sees, approves and revokes their own, and connects their own accounts.
	Member Role = "member"
)

func (r Role) manages() bool  { return r == Owner || r == Admin }
func (r Role) readsAll() bool { return r.manages() || r == Auditor }
func (r Role) acts() bool     { return r.manages() || r == Member }
func (r Role) reads() bool    { return r.readsAll() || r == Member }

// is reports whether an issuer's user is the viewer. A host's "ana" is not. The id
// of an identity provider's user names its issuer itself.
func (v Viewer) is(issuer, id string) bool {
	return id == v.User.ID && (issuer == v.User.Issuer || strings.HasPrefix(id, grant.PersonPrefix) || issuer == grant.OwnerIssuer && !v.User.Apart)
}

func (v Viewer) sees(issuer, id string) bool { return v.Role.readsAll() || v.is(issuer, id) }

// only returns the user that a search must be kept to, or else the one asked for.
func (v Viewer) only(asked string) string {
	if v.Role.readsAll() {
		return asked
	}
	return v.User.ID
}

// Links signs the owner in by one-time links. Its tokens end with the process.
type Links struct {
	owner Viewer
	// Both are by hash, so that a lookup's time tells nothing of a secret.
	codes, tokens sync.Map
}

// NewLinks returns the authenticator of the OS user who owns the home.
func NewLinks(owner string) *Links {
	return &Links{owner: Viewer{User: grant.User{Issuer: grant.OwnerIssuer, ID: owner}, Role: Owner}}
}

// New returns a link that works once. Its code is in the fragment, which a
// browser puts in no request.
func (l *Links) New(origin string, life time.Duration) string {
	code := rand.Text()
	l.codes.Store(grant.HashToken(code), time.Now().Add(life))
	return origin + "/#code=" + code
}

// Redeem implements [Authenticator].
func (l *Links) Redeem(_ context.Context, code string) (string, error) {
	found, _ := l.codes.LoadAndDelete(grant.HashToken(code))
	if expires, _ := found.(time.Time); time.Now().After(expires) {
		return "", action.Problemf(action.InvalidToken, "this sign-in link was used already, or is too old")
	}
	token := grant.NewToken("prc")
	l.tokens.Store(grant.HashToken(token), true)
	return token, nil
}

// SignOut implements [Authenticator].
func (l *Links) SignOut(_ context.Context, token string) error {
	l.tokens.Delete(grant.HashToken(token))
	return nil
}

// Viewer implements [Authenticator].
func (l *Links) Viewer(_ context.Context, token string) (Viewer, error) {
	if _, ok := l.tokens.Load(grant.HashToken(token)); !ok {
		return Viewer{}, action.Problemf(action.InvalidToken, "you are not signed in")
	}
	return l.owner, nil
}
