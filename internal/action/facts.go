package action

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Facts are written as one JSON object that keeps their order.
type Facts []Fact

// MarshalJSON implements json.Marshaler. Of facts that share a name, it keeps the first.
func (fs Facts) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	seen := make(map[string]bool, len(fs))
	for _, f := range fs {
		if seen[f.Name] {
			continue
		}
		seen[f.Name] = true
		member, err := json.Marshal(map[string]any{f.Name: f.Value})
		if err != nil {
			return nil, err
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(out, member[1:len(member)-1]...)
	}
	return append(out, '}'), nil
}

// UnmarshalJSON implements json.Unmarshaler. Numbers are kept as they are written.
func (fs *Facts) UnmarshalJSON(b []byte) error {
	dec := json.NewDecoder(bytes.NewReader(b))
	dec.UseNumber()
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		return errors.New("facts are not a JSON object")
	}
	*fs = nil
	for dec.More() {
		name, err := dec.Token()
		if err != nil {
			return err
		}
		f := Fact{}
		f.Name, _ = name.(string)
		if err := dec.Decode(&f.Value); err != nil {
			return err
		}
		*fs = append(*fs, f)
	}
	return nil
}

// Text returns a string as it is, and any other value as JSON. It escapes
// nothing: that is for whoever shows it.
func (f Fact) Text() string {
	if s, ok := f.Value.(string); ok {
		return s
	}
	return f.Quoted()
}

// Quoted returns the value as JSON, so that where it ends is plain to see.
func (f Fact) Quoted() string {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(f.Value); err != nil {
		return err.Error()
	}
	return string(bytes.TrimSpace(b.Bytes()))
}
