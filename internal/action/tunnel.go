package action

// Tunnels is the built-in service of connections to hosts that are no service,
// and ToolConnect its one tool.
const (
	Tunnels     = "tunnel"
	ToolConnect = "connect"
)

// A Tunnel asks for a connection whose contents the gate does not see, and to
// which it adds no credential.
type Tunnel struct {
	// Address is HOST:PORT.
	Address string `json:"address"`
	// Approval is a policy to apply besides the owner's.
	Approval string `json:"approval,omitempty"`
	// Profile says that the owner's command, which started the agent, lists the host.
	Profile bool `json:"profile,omitzero"`
}
