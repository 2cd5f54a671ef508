package console

import (
	"slices"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
	"github.com/procura/procura/internal/store"
)

const maxGrants = 300

func grants(r *request) (any, error) {
	s := r.admin.Gate.Store
	sel := store.Selector{User: r.viewer.only(r.FormValue("user")), Agent: r.FormValue("agent"), Session: r.FormValue("session")}
	all, err := s.LiveGrants(sel, s.Now(), maxGrants)
	more := len(all) == maxGrants
	all = slices.DeleteFunc(all, func(g *grant.Grant) bool { return !r.viewer.sees(g.User.Issuer, g.User.ID) })
	return map[string]any{"grants": all, "more": more}, err
}

func revoke(r *request) (any, error) {
	id := r.PathValue("id")
	chain, err := r.admin.Gate.Store.Chain(id)
	if err != nil || !r.viewer.sees(chain[0].User.Issuer, chain[0].User.ID) {
		return nil, action.Problemf(action.NotFound, "there is no grant %s", id)
	}
	revoked, err := r.admin.Revoke(store.Selector{ID: id})
	return map[string]int{"revoked": len(revoked)}, err
}

func freeze(r *request) (any, error) {
	var f grant.Freeze
	if err := decode(r.Request, &f); err != nil {
		return nil, err
	}
	return nil, r.admin.Freeze(f)
}

func unfreeze(r *request) (any, error) {
	var f grant.Freeze
	if err := decode(r.Request, &f); err != nil {
		return nil, err
	}
	_, _, err := r.admin.Unfreeze(f, false)
	return nil, err
}
