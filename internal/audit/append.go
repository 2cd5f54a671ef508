package audit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/procura/procura/internal/store"
)

// lenient writes text that is not UTF-8 with replacement marks, where refusing
// it would let an agent keep its attempt off the record.
// Names can collide once keys are taken out of them.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// Append adds an entry to the log, and fills in its number and time.
func Append(tx *store.Tx, e *Entry) error {
	e.Format, e.Seq, e.Time = Format, tx.Head.Size+1, tx.Now
	row := store.Row{Seq: e.Seq}
	var err error
	if e.Details != nil {
		e.Details.Salt = rand.Text()
		if row.Details, err = json.Marshal(e.Details, lenient); err != nil {
			return fmt.Errorf("encoding an entry: %w", err)
		}
		e.DetailsHash = hashDetails(row.Details)
	}
	if row.Leaf, err = json.Marshal(&e.Leaf, lenient); err != nil {
		return fmt.Errorf("encoding an entry: %w", err)
	}

	t := tree{size: tx.Head.Size, frontier: tx.Head.Frontier}
	if row.Hashes, err = t.add(row.Leaf); err != nil {
		return err
	}
	tx.Append(row)
	tx.Head = store.Head{Size: t.size, Frontier: t.frontier, Open: tx.Head.Open}
	summarise(&tx.Head.Open, &e.Leaf)
	if t.size%blockSize == 0 {
		tx.AppendBlock(tx.Head.Open)
		tx.Head.Open = store.Block{}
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
