package mcp

import (
	"context"
	"encoding/json" // the SDK's types are written for it
	"errors"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/gate"
	"github.com/procura/procura/internal/policy"
)

// separator joins a service's name and a tool's.
const separator = "__"

// route answers the methods that are the gate's. The rest are the protocol's own.
func (d *Door) route(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (result sdk.Result, err error) {
		v, ok := ctx.Value(visitKey{}).(*visit)
		if !ok {
			return nil, errors.New("the request did not come through the door")
		}
		switch req := req.(type) {
		case *sdk.CallToolRequest:
			return d.callTool(ctx, v, req), nil
		case *sdk.GetPromptRequest:
			return d.getPrompt(ctx, v, req)
		case *sdk.ReadResourceRequest:
			return d.readResource(ctx, v, req)
		case *sdk.ListToolsRequest:
			tools, err := list(d, v, action.OfferedTool, d.definitions.tool)
			return &sdk.ListToolsResult{Cacheable: private(), Tools: tools}, err
		case *sdk.ListPromptsRequest:
			prompts, err := list(d, v, action.OfferedPrompt, prompt)
			return &sdk.ListPromptsResult{Cacheable: private(), Prompts: prompts}, err
		case *sdk.ListResourcesRequest:
			resources, err := list(d, v, action.OfferedResource, resource)
			return &sdk.ListResourcesResult{Cacheable: private(), Resources: resources}, err
		case *sdk.ListResourceTemplatesRequest:
			templates, err := list(d, v, action.OfferedResource, template)
			return &sdk.ListResourceTemplatesResult{Cacheable: private(), ResourceTemplates: templates}, err
		}
		return next(ctx, method, req)
	}
}

// private marks what is one grant's, and may change with its next call.
func private() sdk.Cacheable { return sdk.Cacheable{CacheScope: "private"} }

// list returns the definitions of what the caller could use. define may skip one with nil.
func list[T any](d *Door, v *visit, kind action.OfferKind, define func(name string, t *policy.Tool) *T) ([]*T, error) {
	listed, err := d.gate.List(v.ctx, v.caller, v.service, kind)
	if err != nil {
		return nil, rpcError(codeRefused, action.AsProblem(err).Public())
	}
	all := make([]*T, 0, len(listed))
	for _, l := range listed {
		if definition := define(v.nameOf(l, kind), l.Tool); definition != nil {
			all = append(all, definition)
		}
	}
	return all, nil
}

func (v *visit) nameOf(l gate.Listed, kind action.OfferKind) string {
	name := strings.TrimPrefix(l.Tool.Name, kind.ToolName(""))
	if v.service != "" {
		return name
	}
	return l.Service + separator + name
}

// action is the reverse of nameOf. A name that fits nothing is the gate's to refuse.
func (d *Door) action(v *visit, kind action.OfferKind, name string, args []byte) *action.Action {
	a := &action.Action{Kind: action.MCP, Door: "mcp", Service: v.service, Args: args}
	if a.Service == "" {
		a.Service, name, _ = strings.Cut(name, separator)
	}
	if a.Tool = kind.ToolName(name); name == "" || strings.Contains(name, ":") {
		a.Flaw = action.Problemf(action.NotListed, "no %s has that name; list them again", kind)
	}
	return a
}

// maxDefinitions bounds the cache, which gains a set with each version of the policy.
const maxDefinitions = 50_000

// definitions keeps the encoded schemas of tools, which never change.
type definitions struct {
	mu    sync.Mutex
	tools map[*policy.Tool]sdk.Tool
}

func (c *definitions) tool(name string, t *policy.Tool) *sdk.Tool {
	c.mu.Lock()
	defer c.mu.Unlock()
	tool, known := c.tools[t]
	if !known {
		if c.tools == nil || len(c.tools) >= maxDefinitions {
			c.tools = map[*policy.Tool]sdk.Tool{}
		}
		tool = defineTool(t)
		c.tools[t] = tool
	}
	tool.Name = name
	return &tool
}

// defineTool shows what the owner accepted, and the owner's word on its effect.
func defineTool(t *policy.Tool) sdk.Tool {
	tool := sdk.Tool{
		Description: t.Summary(), InputSchema: json.RawMessage(encode(t.InputSchema())),
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: t.Effect == action.Read},
	}
	if t.Offer != nil {
		pin := pinned[sdk.Tool](t)
		if tool.Title = pin.Title; pin.OutputSchema != nil && len(t.Mask) == 0 { // a masked value need not fit it
			tool.OutputSchema = json.RawMessage(encode(pin.OutputSchema))
		}
	}
	return tool
}

func pinned[T any](t *policy.Tool) *T {
	definition := new(T)
	_ = json.Unmarshal(t.Offer.Pin, definition) // a server has just sent these very bytes, or they were checked once
	return definition
}

func prompt(name string, t *policy.Tool) *sdk.Prompt {
	p := pinned[sdk.Prompt](t)
	p.Name, p.Description = name, t.Summary()
	return p
}

func resource(_ string, t *policy.Tool) *sdk.Resource {
	if t.Offer.IsTemplate() {
		return nil
	}
	r := pinned[sdk.Resource](t)
	r.Description = t.Summary()
	return r
}

func template(_ string, t *policy.Tool) *sdk.ResourceTemplate {
	if !t.Offer.IsTemplate() {
		return nil
	}
	r := pinned[sdk.ResourceTemplate](t)
	r.Description = t.Summary()
	return r
}
