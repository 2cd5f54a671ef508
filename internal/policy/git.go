package policy

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/pktline"
)

// The endpoints of git's smart HTTP protocol, and the values of args.operation.
const (
	uploadPack  = "git-upload-pack"
	receivePack = "git-receive-pack"

	gitFetch   = "fetch"
	gitPush    = "push"
	gitPrepare = "prepare" // listing the refs before a push, or a push of nothing

	// maxCommands bounds what comes before a push's pack.
	maxCommands = 1 << 20
)

// GitArgs is what a git request does. A push's new commits name their whole
// content, so an approval of these needs no hash of the pack.
type GitArgs struct {
	Operation string   `json:"operation"`
	Refs      []GitRef `json:"refs"`
	Options   []string `json:"options"`
	// Capabilities are those that the client asked for.
	Capabilities []string `json:"-"`
}

// A GitRef is one ref that a push changes.
type GitRef struct {
	Name    string `json:"name"`
	Old     string `json:"old"`
	New     string `json:"new"`
	Created bool   `json:"created"`
	Deleted bool   `json:"deleted"`
}

// gitArgsOf takes arguments that cannot be read for a push.
func gitArgsOf(args []byte) (git GitArgs) {
	if json.Unmarshal(args, &git) != nil {
		return GitArgs{Operation: gitPush}
	}
	return git
}

func (g GitArgs) facts(resource string) (facts []action.Fact) {
	if repository, isPath := strings.CutSuffix(resource, "/git-receive-pack"); isPath {
		facts = append(facts, action.Fact{Name: "Repository", Value: strings.TrimPrefix(repository, "/")})
	}
	for i, ref := range g.Refs {
		change := fmt.Sprintf("%s: %s → %s", ref.Name, ref.Old, ref.New)
		if ref.Deleted {
			change = fmt.Sprintf("DELETE %s, now at %s", ref.Name, ref.Old)
		} else if ref.Created {
			change = fmt.Sprintf("%s: new, at %s", ref.Name, ref.New)
		}
		facts = append(facts, action.Fact{Name: fmt.Sprintf("Ref %d", i+1), Value: change})
	}
	return facts
}

func readGit(req *Request, a *action.Action) (GitArgs, action.Effect, *action.Problem) {
	service := path.Base(req.Path)
	if req.Method == http.MethodGet {
		if service = strings.TrimPrefix(req.Query, "service="); !strings.HasSuffix(req.Path, "/info/refs") {
			service = ""
		}
	} else if encoding := req.Header["Content-Encoding"]; req.Query != "" || encoding != nil && !slices.Equal(encoding, []string{"gzip"}) {
		service = ""
	} else {
		req.Header.Set("Content-Type", "application/x-"+service+"-request")
	}
	if version := a.Header.Get("Git-Protocol"); version == "version=1" || version == "version=2" {
		req.Header.Set("Git-Protocol", version)
	}
	switch {
	case service == uploadPack:
		return GitArgs{Operation: gitFetch}, action.Read, nil
	case service != receivePack:
		return GitArgs{}, action.Write, invalid("this is not a request of git's smart HTTP protocol")
	case req.Method == http.MethodGet:
		return GitArgs{Operation: gitPrepare}, action.Read, nil
	}
	push, err := ReadPush(a.Body, req.Header)
	if err != nil {
		return push, action.Write, invalid("the push is not understood: %v", err)
	}
	if push.Operation == gitPrepare {
		return push, action.Read, nil
	}
	return push, action.Write, nil
}

// ReadPush reads what comes before the pack in a request to git-receive-pack,
// and leaves the body whole. It accepts only what has one reading.
func ReadPush(body *action.Body, header http.Header) (GitArgs, error) {
	head, whole, err := body.Peek(maxCommands)
	if err != nil {
		return GitArgs{}, err
	}
	var r io.Reader = bytes.NewReader(head)
	if header.Get("Content-Encoding") == "gzip" {
		if r, err = gzip.NewReader(r); err != nil {
			return GitArgs{}, err
		}
	}
	limited := &io.LimitedReader{R: r, N: maxCommands}
	push, err := parsePush(limited)
	if limited.N == 0 || !whole && (errors.Is(err, io.ErrUnexpectedEOF) || err == nil && len(push.Refs) == 0) {
		err = fmt.Errorf("its list of refs may take up to %d MiB; push fewer at once", maxCommands>>20)
	}
	return push, err
}

func parsePush(r io.Reader) (push GitArgs, err error) {
	if err := eachLine(r, push.addCommand); err != nil {
		return push, err
	}
	if slices.Contains(push.Capabilities, "push-options") {
		err := eachLine(r, func(option string) error {
			if push.Options = append(push.Options, option); !isText(option) {
				return errors.New("a push option is not plain text")
			}
			return nil
		})
		if err != nil {
			return push, err
		}
	}
	if push.Operation = gitPush; len(push.Refs) == 0 {
		push.Operation = gitPrepare
	}
	next, err := io.ReadAll(io.LimitReader(r, 4))
	if err == nil && len(next) > 0 && (string(next) != "PACK" || len(push.Refs) == 0) {
		err = errors.New("what follows the list of refs is not their pack")
	}
	return push, err
}

// eachLine calls f with each packet up to a flush.
func eachLine(r io.Reader, f func(string) error) error {
	for {
		packet, err := pktline.Read(r, nil)
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil || string(packet) == pktline.Flush:
			return err
		}
		if err := f(strings.TrimSuffix(string(packet[pktline.HeaderSize:]), "\n")); err != nil {
			return err
		}
	}
}

func (g *GitArgs) addCommand(line string) error {
	if id, shallow := strings.CutPrefix(line, "shallow "); shallow && isObjectID(id) {
		return nil
	}
	if command, wanted, found := strings.Cut(line, "\x00"); found && len(g.Refs) == 0 {
		if line, g.Capabilities = command, strings.Split(wanted, " "); !isText(wanted) || strings.Contains(wanted, "push-options=") {
			return errors.New("its capabilities are malformed")
		}
	}
	if line == "push-cert" {
		return errors.New("a signed push is not supported; push with --no-signed")
	}
	words := strings.Split(line, " ")
	if len(words) != 3 || !isObjectID(words[0]) || !isObjectID(words[1]) || len(words[0]) != len(words[1]) || !isRefName(words[2]) {
		return fmt.Errorf("%s is not an old id, a new id and a ref", quote(line))
	}
	zero := strings.Repeat("0", len(words[0]))
	g.Refs = append(g.Refs, GitRef{Name: words[2], Old: words[0], New: words[1], Created: words[0] == zero, Deleted: words[1] == zero})
	return nil
}

// isObjectID takes SHA-1 and SHA-256.
func isObjectID(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}

func isRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && isText(name) && !strings.ContainsAny(name, `~^:?*[\`) && !strings.ContainsFunc(name, unicode.IsSpace) &&
		!strings.Contains(name, "..") && !strings.Contains(name, "/.") && !strings.Contains(name+"/", "//") && !strings.Contains(name, "@{")
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }
