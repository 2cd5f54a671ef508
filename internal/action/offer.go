package action

// OfferKind is one of the three things that an MCP server offers.
type OfferKind string

// The kinds of offer.
const (
	OfferedTool     OfferKind = "tool"
	OfferedPrompt   OfferKind = "prompt"
	OfferedResource OfferKind = "resource"
)

// ToolName returns the name by which the policy and the log know an offer.
func (k OfferKind) ToolName(name string) string {
	if k == OfferedTool {
		return name
	}
	return string(k) + ":" + name
}

// Progress is what a running tool says of itself. Total is 0 if it is not known.
type Progress struct {
	Done, Total float64
	Message     string
}
