package hook

import (
	"errors"
	"strings"

	"github.com/tailscale/hujson"
)

// A position is that of a hook in a client's list. Its group is -1 if there is none.
type position struct{ group, handler int }

// editGroups puts Procura's group in the list of an event's hooks, or takes it
// out, and returns where it is or was.
func (s Setup) editGroups(d *document, event string, ours group) (at position, err error) {
	newObject, newArray := new(hujson.Object), new(hujson.Array)
	if s.Remove {
		newObject, newArray = nil, nil
	}
	hooks, err := child(d, d.root, 1, "hooks", newObject)
	if err != nil || hooks == nil {
		return position{group: -1}, err
	}
	groups, err := child(d, hooks, 2, event, newArray)
	if err != nil || groups == nil {
		return position{group: -1}, err
	}
	at, handlers := s.find(groups)
	shared := handlers != nil && len(handlers.Elements) > 1
	switch {
	case s.Remove && at.group < 0:
	case s.Remove && (shared || s.Client == Codex && at.group < len(groups.Elements)-1):
		removeElement(handlers, at.handler) // Codex trusts a hook by its position, so later groups must keep theirs
	case s.Remove:
		removeElement(groups, at.group)
		removeIfEmpty(hooks, event)
		removeIfEmpty(d.root, "hooks")
	case shared && !sameJSON(memberOf(groups.Elements[at.group], "matcher"), ours.Matcher):
		err = errors.New("the hook shares a group whose matcher leaves tools out; take it out of that group first")
	case shared:
		err = d.replace(&handlers.Elements[at.handler], ours.Hooks[0], 5)
	case at.group >= 0:
		err = d.replace(&groups.Elements[at.group], ours, 3)
	default:
		at = position{group: len(groups.Elements)}
		groups.Elements = append(groups.Elements, hujson.Value{BeforeExtra: d.makeRoom(&groups.AfterExtra, 3)})
		groups.Elements[at.group].Value, err = d.encode(ours, 3)
	}
	return at, err
}

// find returns the position of Procura's hook, and the list that holds it.
func (s Setup) find(groups *hujson.Array) (position, *hujson.Array) {
	for i, g := range groups.Elements {
		handlers, ok := memberOf(g, "hooks").Value.(*hujson.Array)
		if !ok {
			continue
		}
		for j, h := range handlers.Elements {
			if command, ok := memberOf(h, "command").Value.(hujson.Literal); ok && strings.Contains(command.String(), s.mark()) {
				return position{i, j}, handlers
			}
		}
	}
	return position{group: -1}, nil
}
