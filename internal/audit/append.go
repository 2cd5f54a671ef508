package audit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/store"
)

// lenient writes text that is not UTF-8 with replacement marks, where refusing
// it would let an agent keep its attempt off the record.
// Names can collide once keys are taken out of them.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Encode fixes what the entry says, apart from its place in the log. A busy
// caller does this before it takes the head's lock; Append does it for the rest.
func (e *Entry) Encode() (err error) {
	e.Format, e.Seq, e.Time = 0, 0, time.Time{} // and so left out
	if e.Details != nil {
		e.Details.Salt = rand.Text()
		if e.details, err = json.Marshal(e.Details, lenient); err != nil {
			return fmt.Errorf("encoding an entry: %w", err)
		}
		e.DetailsHash = hashDetails(e.details)
	}
	if e.leaf, err = json.Marshal(&e.Leaf, lenient); err != nil {
		e.leaf = nil // it holds what came before the fault, which Append would take for the whole
		return fmt.Errorf("encoding an entry: %w", err)
	}
	return nil
}

// placed returns the encoded leaf with its format, number and time in front.
func (e *Entry) placed() []byte {
	b := append(make([]byte, 0, 80+len(e.leaf)), `{"v":`...)
	b = append(strconv.AppendInt(b, int64(e.Format), 10), `,"seq":`...)
	b = append(strconv.AppendInt(b, e.Seq, 10), `,"time":"`...)
	b = append(e.Time.AppendFormat(b, time.RFC3339Nano), `",`...)
	return append(b, e.leaf[1:]...)
}

// Append adds an entry to the log, and fills in its number and time.
func Append(tx *store.Tx, e *Entry) (err error) {
	if e.leaf == nil {
		if err := e.Encode(); err != nil {
			return err
		}
	}
	e.Format, e.Seq, e.Time = Format, tx.Head.Size+1, tx.Now
	row := store.Row{Seq: e.Seq, Leaf: e.placed(), Details: e.details}
	e.leaf, e.details = nil, nil

	t := tree{size: tx.Head.Size, frontier: tx.Head.Frontier}
	if row.Hashes, err = t.add(row.Leaf); err != nil {
		return err
	}
	tx.Append(row)
	tx.Head = store.Head{Size: t.size, Frontier: t.frontier, Open: tx.Head.Open}
	summarise(&tx.Head.Open, &e.Leaf)
	if t.size%blockSize == 0 {
		return closeBlock(tx)
	}
	return nil
}

// Record appends an entry that is not an action. Its subject, data, is any
// value with a JSON form, or nil.
func Record(tx *store.Tx, leaf Leaf, reason string, data any) error {
	details := &Details{Reason: reason}
	if data != nil {
		var err error
		if details.Data, err = json.Marshal(data, lenient); err != nil {
			return fmt.Errorf("encoding an entry: %w", err)
		}
	}
	return Append(tx, &Entry{Leaf: leaf, Details: details})
}

func hashDetails(details []byte) string {
	sum := sha256.Sum256(details)
	return hex.EncodeToString(sum[:])
}
