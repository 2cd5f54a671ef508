package policy

import (
	"net"
	"net/netip"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/grant"
)

// IsTunnel reports whether the call asks for a tunnel, to its Resource.
func (c *Call) IsTunnel() bool { return c.Service == action.Tunnels }

// matchTunnel is Match for a tunnel. It counts as a write: anything can leave through it.
func matchTunnel(t *action.Tunnel, call *Call) (problem *action.Problem) {
	call.Service, call.Tool, call.Scope, call.Effect = action.Tunnels, action.ToolConnect, action.Tunnels+":"+action.ToolConnect, action.Write
	call.Resource = clip(t.Address, 300)
	host, port, err := net.SplitHostPort(t.Address)
	addr, _ := netip.ParseAddr(host)
	if err != nil || !isPort(port) || t.Address != Address(t.Address, true) || addr.Zone() != "" || !addr.IsValid() && !isHostName(host) {
		return invalid("%s is not a host and a port", quote(t.Address))
	}
	call.Args, problem = encode(t)
	return problem
}

// decideTunnel is step 4 for a tunnel. An agent's `hosts` is its ceiling here,
// in place of scopes.
func (p *Policy) decideTunnel(in *Input) action.Decision {
	var t action.Tunnel
	if len(in.Chain) == 0 || json.Unmarshal(in.Call.Args, &t) != nil {
		return action.Refuse(action.InvalidRequest, "the action is not a tunnel under a grant")
	}
	address, root := in.Call.Resource, in.Chain[len(in.Chain)-1]
	host, port, _ := net.SplitHostPort(address)
	addr, _ := netip.ParseAddr(host)
	if host == "localhost" {
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	_, known := p.Agents[root.Agent]
	switch {
	case p.Mounts()[address] != nil:
		return action.Refuse(action.NotListed, "a service is connected at "+address+", so there is no tunnel to it")
	case !known && p.Agents != nil && root.Agent != grant.LocalAgent:
		return action.Refuse(action.OutOfScope, p.unknownAgent(root.Agent).Error())
	case addr.IsValid() && !p.MayDial(in.Chain, addr, port):
		return action.Refuse(action.Blocked, NotPublic(address))
	case t.Profile || p.eachAgent(in.Chain, func(a Agent) bool { return ListsHost(a.Hosts, address) }):
		return action.Decision{Verdict: action.Allow, Reason: "the host is listed for the agent"}
	case p.Shell.Approval == Never || t.Approval == Never:
		return action.Refuse(action.PolicyNever, "the policy is never, and "+address+" is not among the agent's `hosts`")
	case root.Host != "": // an application's user is not the one to open this machine's network
		return action.Refuse(action.OutOfScope, address+" is not among the agent's `hosts`")
	case slices.Contains(in.History.Hosts, address):
		return action.Decision{Verdict: action.Allow, Reason: "the host was approved earlier in the session"}
	}
	return action.Decision{Verdict: action.Ask, Reason: "the host is not listed for the agent", Show: []action.Fact{
		{Name: "Opens", Value: "connections to this host for the rest of the session; any data can leave through them, unseen"},
	}}
}

// MayDial reports whether a tunnel may lead to an address: a public one, or one
// that the owner named for the agent.
func (p *Policy) MayDial(chain grant.Chain, addr netip.Addr, port string) bool {
	return IsPublic(addr) || p.eachAgent(chain, func(a Agent) bool { return namesAddress(a.Hosts, addr, port) })
}

// NotPublic is the reason for a refusal by [Policy.MayDial].
func NotPublic(address string) string {
	return address + " leads to a loopback or private address, and the agent's `hosts` does not name that address"
}

// eachAgent reports whether holds is true of the chain's first agent, and of
// each sub-agent that the policy lists: a sub-agent's name gains it nothing.
func (p *Policy) eachAgent(chain grant.Chain, holds func(Agent) bool) bool {
	for i, g := range chain {
		if a, listed := p.Agents[g.Agent]; (listed || i == len(chain)-1) && !holds(a) {
			return false
		}
	}
	return len(chain) > 0
}
