package audit

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/procura/procura/internal/store"
)

// keySetting holds the log's public key, whose name is the log's origin.
const keySetting = "checkpoint key"

// PublicKey returns the key that the store says its checkpoints are signed
// with, or "" if it has signed none.
func PublicKey(s *store.Store) (string, error) { return s.Setting(keySetting) }

// ForgetPublicKey returns the log's key, and leaves the next signer to set a new one.
func ForgetPublicKey(tx *store.Tx) (string, error) {
	old, err := tx.Setting(keySetting)
	return old, errors.Join(err, tx.Set(keySetting, ""))
}

// A Signer signs the checkpoints of one log.
type Signer struct {
	// Public is the verifier key, in the form of package note.
	Public string
	store  *store.Store
	key    note.Signer
}

// NewSigner loads the log's key through own, which is the vault's Own, and
// makes the key on first use.
func NewSigner(s *store.Store, own func(name string, create func() (string, error)) (string, error)) (*Signer, error) {
	pair, err := own("checkpoint", func() (string, error) {
		private, public, err := note.GenerateKey(rand.Reader, "procura/"+strings.ToLower(rand.Text()))
		return private + " " + public, err
	})
	if err != nil {
		return nil, err
	}
	private, public, _ := strings.Cut(pair, " ")
	key, err := note.NewSigner(private)
	if err != nil {
		return nil, fmt.Errorf("reading the log's key: %w", err)
	}
	known, err := PublicKey(s)
	switch {
	case err == nil && known == "":
		err = s.Update(func(tx *store.Tx) error { return tx.Set(keySetting, public) })
	case err == nil && known != public:
		err = errors.New("the log's public key was replaced in the store: run `procura audit verify --against` with a checkpoint that you kept")
	}
	return &Signer{Public: public, store: s, key: key}, err
}

// Checkpoint returns a signed note of the log's size and root, in the C2SP
// tlog-checkpoint format, and that size.
func (s *Signer) Checkpoint() (text []byte, size int64, err error) {
	head, err := s.store.Head()
	if err != nil {
		return nil, 0, err
	}
	text, err = s.sign(head)
	return text, head.Size, err
}

func (s *Signer) sign(head store.Head) ([]byte, error) {
	root, err := (&tree{size: head.Size, frontier: head.Frontier}).root()
	if err != nil {
		return nil, err
	}
	return note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", s.key.Name(), head.Size, root)}, s.key)
}

// A Checkpoint says what the log's root was when it had Size entries.
type Checkpoint struct {
	// Name says where it came from, for messages.
	Name string
	Size int64
	Root tlog.Hash
	// Signed is false if it has no signature by the key that it was opened with.
	// It is still compared, since a store that was rewritten may have a new key.
	Signed bool
}

// OpenCheckpoint reads a checkpoint, whatever has become of its line ends, and
// checks its signature by a public key, which may be empty.
func OpenCheckpoint(name string, text []byte, public string) (Checkpoint, error) {
	c := Checkpoint{Name: name}
	var known []note.Verifier
	if public != "" {
		v, err := note.NewVerifier(public)
		if err != nil {
			return c, errors.New("the log's public key is malformed: it is the one line that `procura audit key` prints")
		}
		known = append(known, v)
	}
	clean := strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")) + "\n"
	n, err := note.Open([]byte(clean), note.VerifierList(known...))
	c.Signed = err == nil
	if unknown, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		n, err = unknown.Note, nil
	}
	if _, ok := errors.AsType[*note.InvalidSignatureError](err); ok {
		return c, fmt.Errorf("the checkpoint %s was changed after it was signed", name)
	}
	if err != nil || !c.parse(n.Text) {
		return c, fmt.Errorf("%s is not a checkpoint, as `procura audit checkpoint` prints one", name)
	}
	return c, nil
}

func (c *Checkpoint) parse(text string) bool {
	lines := strings.Split(text, "\n")
	if len(lines) < 4 {
		return false
	}
	size, err := strconv.ParseUint(lines[1], 10, 62)
	root, bad := tlog.ParseHash(lines[2])
	c.Size, c.Root = int64(size), root
	return err == nil && bad == nil
}
