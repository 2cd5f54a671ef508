package audit

import (
	"cmp"
	"strconv"

	"github.com/procura/procura/internal/action"
)

// ocsfVersion is the version of the Open Cybersecurity Schema Framework that OCSF follows.
const ocsfVersion = "1.8.0"

type object = map[string]any

// OCSF returns the match as an event of the class API Activity (6003), with the
// profile security_control. Its whole line is under "unmapped".
func (m *Match) OCSF(productVersion string) map[string]any {
	const class, informational, low = 6003, 1, 2
	l := m.Line()
	activity, activityName := m.ocsfActivity()
	event := object{
		"category_uid": 6, "class_uid": class, "type_uid": class*100 + activity,
		"activity_id": activity, "activity_name": activityName,
		"time": l.Time.UnixMilli(), "severity_id": informational, "message": l.Reason,
		"metadata": filled(object{
			"version": ocsfVersion, "profiles": []string{"security_control"},
			"product":  object{"name": "Procura", "vendor_name": "Procura", "version": productVersion},
			"sequence": l.Seq, "uid": l.ActionID, "correlation_uid": l.Session,
		}),
		"actor": filled(object{
			"app_name": cmp.Or(l.Agent, "procura"), "app_uid": l.Instance,
			"user":    named(cmp.Or(l.User, l.By), object{"uid": cmp.Or(l.User, l.By), "domain": l.Issuer}),
			"session": filled(object{"uid": l.Session, "credential_uid": l.Credential}),
		}),
		"api": filled(object{
			"operation": cmp.Or(l.Tool, string(l.Kind)),
			"service":   named(l.Audience, object{}),
			"request":   filled(object{"uid": l.ActionID}),
		}),
		"src_endpoint": object{"name": cmp.Or(l.Host, "procura")},
		"policy":       filled(object{"uid": l.PolicyVersion}),
		"status_code":  string(l.Code), "status_detail": l.Error,
		"unmapped": l,
	}
	if l.Resource != "" {
		event["resources"] = []object{{"name": l.Resource}}
	}
	if l.Status != nil {
		event["status_code"] = strconv.Itoa(*l.Status)
	}
	event["status_id"], event["status"] = m.ocsfStatus()
	if m.IsAction() {
		const allowed, denied, blocked, challenge = 1, 2, 2, 23
		event["action_id"], event["disposition_id"] = allowed, allowed
		switch l.Decision {
		case action.Deny:
			event["action_id"], event["disposition_id"], event["severity_id"] = denied, blocked, low
		case action.Ask:
			event["action_id"], event["disposition_id"] = denied, challenge
		case action.Allow:
		}
	}
	return filled(event)
}

// ocsfActivity cannot tell creating from updating or deleting: the log knows a write only as one.
func (m *Match) ocsfActivity() (id int, name string) {
	switch {
	case !m.IsAction():
		return 99, cmp.Or(m.Event, string(m.Kind))
	case m.Details == nil || m.Details.Input == nil || m.Details.Input.Call.Effect == "":
		return 0, "Unknown"
	case m.Details.Input.Call.Effect == action.Read:
		return 2, "Read"
	}
	return 99, "Write"
}

func (m *Match) ocsfStatus() (id int, name string) {
	outcome, status := m.Ended()
	failed := status != nil && (*status >= 400 || m.Kind == action.Command && *status != 0) || m.Result != nil && m.Result.DetailsHash != ""
	switch {
	case !m.IsAction() || outcome == action.Done && !failed:
		return 1, "Success"
	case outcome == action.Done || outcome == action.NotRun:
		return 2, "Failure"
	}
	return 0, "Unknown"
}

// named returns o with a name, or nothing if there is none.
func named(name string, o object) object {
	if name == "" {
		return nil
	}
	o["name"] = name
	return filled(o)
}

// filled drops the members that are empty, which the schema takes for values.
func filled(o object) object {
	for name, value := range o {
		if inner, ok := value.(object); value == "" || ok && len(inner) == 0 {
			delete(o, name)
		}
	}
	return o
}
