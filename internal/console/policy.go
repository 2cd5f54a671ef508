package console

// source names this door in the policy's history.
const source = "console"

func policyHistory(r *request) (any, error) {
	s := r.admin.Gate.Store
	p, err := s.Policy()
	if err != nil {
		return nil, err
	}
	versions, err := s.PolicyChanges()
	return map[string]any{"yaml": string(p.YAML()), "versions": versions[:min(len(versions), maxListed+1)]}, err
}

func policyChanges(r *request) (any, error) {
	return r.admin.Changes(r.FormValue("from"), r.FormValue("to"))
}

func draftRule(r *request) (any, error) {
	return r.admin.DraftException(r.Context(), r.PathValue("id"))
}

func addRule(r *request) (any, error) {
	var in struct {
		Version string `json:"policy_version"`
	}
	if err := decode(r.Request, &in); err != nil {
		return nil, err
	}
	return nil, r.admin.AddException(r.Context(), source, r.PathValue("id"), in.Version)
}

func webhook(r *request) (any, error) {
	origin, ready, err := r.admin.Webhook()
	return map[string]any{"origin": origin, "ready": ready}, err
}

func setWebhook(r *request) (any, error) {
	var in struct {
		URL string `json:"url"`
	}
	if err := decode(r.Request, &in); err != nil {
		return nil, err
	}
	if in.URL == "" {
		return nil, r.admin.RemoveWebhook(source)
	}
	return nil, r.admin.SetWebhook(r.Context(), source, in.URL)
}
