package policy

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/procura/procura/internal/action"
)

// Limits on a GraphQL document. The second also bounds how deep it nests.
const (
	maxGraphQL       = 1 << 20
	maxGraphQLTokens = 20_000
)

// graphQLArgs is what a GraphQL request does. Fields go by their own names,
// never an alias, and a field counts even if a directive might skip it.
type graphQLArgs struct {
	Operation string   `json:"operation"`
	Name      string   `json:"name"`
	Fields    []string `json:"fields"`  // at the top level
	Selects   []string `json:"selects"` // at any level
	aliased   []string
}

// A graphQLRequest has no other members: any could name a stored query, which
// the gate cannot read.
type graphQLRequest struct {
	Query      string            `json:"query"`
	Name       string            `json:"operationName"`
	Variables  jsontext.Value    `json:"variables"`
	Extensions graphQLExtensions `json:"extensions"`
}

// graphQLExtensions are those known to have no say in what runs.
type graphQLExtensions struct {
	ClientLibrary jsontext.Value `json:"clientLibrary"` // Apollo's clients name themselves in every request
}

func (t *Tool) readGraphQL(req *Request) (graphQLArgs, action.Effect, *action.Problem) {
	r, err := graphQLRequestOf(req)
	if err != nil {
		return graphQLArgs{}, action.Write, invalid("a GraphQL request holds one `query`, with `variables` and `operationName` if it needs them; "+
			"batches, persisted queries and unknown extensions are refused: %s", clip(err.Error(), 200))
	}
	args, err := r.parse()
	switch {
	case err != nil:
		return args, action.Write, invalid("the GraphQL document is not understood: %s", clip(err.Error(), 200))
	case slices.ContainsFunc(args.aliased, t.hides):
		return args, action.Write, invalid("a field that the policy masks or watches cannot have an alias")
	case args.Operation == string(ast.Query):
		return args, action.Read, nil
	case args.Operation != string(ast.Mutation) || req.Method == http.MethodGet:
		return args, action.Write, invalid("a GraphQL %s cannot be sent with %s", args.Operation, req.Method)
	}
	return args, action.Write, nil
}

// hides reports whether mask or sensitive find something in a reply by this name.
func (t *Tool) hides(field string) bool {
	return slices.ContainsFunc(slices.Concat(t.Mask, t.Sensitive), func(path string) bool {
		return slices.Contains(strings.Split(path, "."), field)
	})
}

func graphQLRequestOf(req *Request) (r graphQLRequest, err error) {
	if req.Method == http.MethodPost {
		if req.Query != "" { // some servers would prefer it to the body
			return r, errors.New("a POST takes no parameters in its URL")
		}
		err = json.Unmarshal(req.Body, &r, json.RejectUnknownMembers(true))
		return r, err
	}
	query, err := url.ParseQuery(req.Query)
	for name, texts := range query {
		if len(texts) != 1 || !slices.Contains([]string{"query", "operationName", "variables", "extensions"}, name) {
			err = fmt.Errorf("the parameter %s is unknown or repeated", quote(name))
		}
	}
	r.Query, r.Name = query.Get("query"), query.Get("operationName")
	if err == nil && query.Has("extensions") {
		err = json.Unmarshal([]byte(query.Get("extensions")), &r.Extensions, json.RejectUnknownMembers(true))
	}
	return r, err
}

func (r graphQLRequest) parse() (args graphQLArgs, err error) {
	if len(r.Query) > maxGraphQL {
		return args, fmt.Errorf("it may take up to %d MiB", maxGraphQL>>20)
	}
	doc, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: r.Query}, maxGraphQLTokens)
	if err != nil {
		return args, err
	}
	chosen := slices.DeleteFunc(doc.Operations, func(o *ast.OperationDefinition) bool { return r.Name != "" && o.Name != r.Name })
	if len(chosen) != 1 {
		return args, errors.New("it must hold exactly one operation, or exactly one that operationName names")
	}
	fragments := map[string]ast.SelectionSet{}
	for _, f := range doc.Fragments {
		if _, twice := fragments[f.Name]; twice {
			return args, fmt.Errorf("the fragment %s is defined twice", quote(f.Name))
		}
		fragments[f.Name] = f.SelectionSet
	}
	op := chosen[0]
	all, err := selected(op.SelectionSet, fragments, true)
	top, _ := selected(op.SelectionSet, fragments, false) // it meets nothing that the first did not
	args = graphQLArgs{Operation: string(op.Operation), Name: op.Name, Fields: fieldNames(top), Selects: fieldNames(all)}
	args.aliased = fieldNames(slices.DeleteFunc(all, func(f *ast.Field) bool { return f.Alias == f.Name }))
	return args, err
}

func fieldNames(fields []*ast.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// selected follows each fragment once, so a cycle or a fan-out costs nothing.
func selected(set ast.SelectionSet, fragments map[string]ast.SelectionSet, deep bool) (fields []*ast.Field, err error) {
	followed := map[string]bool{}
	for queue := slices.Clone(set); len(queue) > 0; queue = queue[1:] {
		switch s := queue[0].(type) {
		case *ast.Field:
			if fields = append(fields, s); deep {
				queue = append(queue, s.SelectionSet...)
			}
		case *ast.InlineFragment:
			queue = append(queue, s.SelectionSet...)
		case *ast.FragmentSpread:
			inner, defined := fragments[s.Name]
			if !defined {
				return nil, fmt.Errorf("the fragment %s is not defined", quote(s.Name))
			}
			if !followed[s.Name] {
				followed[s.Name], queue = true, append(queue, inner...)
			}
		}
	}
	return fields, nil
}

func graphQLFacts(args values) []action.Fact {
	operation, _ := textOf(args["operation"])
	fields, _ := textsOf(args["fields"])
	return []action.Fact{{Name: "Operation", Value: operation}, {Name: "Fields", Value: strings.Join(fields, ", ")}}
}
