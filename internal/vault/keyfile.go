package vault

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Keys is the place where keys are kept. A file holds one on each line.
type Keys struct {
	File string // PROCURA_KEY_FILE; "" means the OS keychain
}

// Load returns the key with the given id. It never makes one: a new key would
// not open the secrets that the store already holds.
func (k Keys) Load(id string) (*Key, error) {
	if k.File == "" {
		return loadFromKeychain(id)
	}
	const fix = "point PROCURA_KEY_FILE at the file that this store was set up with, or unset it if the key is in the OS keychain"
	keys, err := readKeyFile(k.File)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, fix)
	}
	i := slices.IndexFunc(keys, func(key *Key) bool { return key.ID == id })
	if i < 0 {
		return nil, fmt.Errorf("the key file %s holds key %s, but not key %s; %s", k.File, keys[len(keys)-1].ID, id, fix)
	}
	return keys[i], nil
}

// Create returns the key for a store that has none yet. A key file that exists
// is adopted and never overwritten, so processes that race all get one key. In
// the keychain each call adds a key under its own id, and the store's record of
// the id says which one counts.
func (k Keys) Create() (*Key, error) {
	if k.File == "" {
		return createInKeychain()
	}
	keys, err := readKeyFile(k.File)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createKeyFile(k.File); err != nil {
			return nil, fmt.Errorf("creating the key file %s: %w; point PROCURA_KEY_FILE into a folder that you can write to", k.File, err)
		}
		keys, err = readKeyFile(k.File)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; point PROCURA_KEY_FILE at a file that does not exist yet, and procura creates it", err)
	}
	return keys[len(keys)-1], nil
}

// Add makes another key and keeps it beside those that are there. Nothing is
// sealed with it until [Vault.Rotate]. No key is ever removed: backups need theirs.
func (k Keys) Add() (*Key, error) {
	if k.File == "" {
		return createInKeychain()
	}
	text := newKeyText()
	if err := appendKey(k.File, text); err != nil {
		return nil, fmt.Errorf("adding a key to %s: %w", k.File, err)
	}
	return parseKey(text)
}

// readKeyFile returns at least one key. A line that a crash cut short does not
// keep the others from being used.
func readKeyFile(path string) (keys []*Key, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the key file: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxKeyFile), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("reading the key file: %w", err)
	}
	for line := range strings.SplitSeq(string(text), "\n") {
		var key *Key
		if key, err = parseKey(line); err == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("reading the key file %s: %w", path, err)
	}
	return keys, nil
}

// createKeyFile puts a new key at path unless something is there. The file is
// complete and on disk before it gets its name, and a link, unlike a rename,
// cannot replace another process's key.
func createKeyFile(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".procura-key-*") // mode 0600
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.WriteString(newKeyText() + "\n")
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(dir)
}

// appendKey writes in place, so that the file keeps its owner, and so that a
// crash can damage only the new line.
func appendKey(path, text string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	line := "\n" + text + "\n"
	switch {
	case bytes.IndexByte(old, 0) >= 0:
		return errors.New("it is in UTF-16; save it as UTF-8 first")
	case len(old)+len(line) > maxKeyFile:
		return errors.New("it is full; move the lines of keys that are no longer in use to another file")
	case bytes.HasSuffix(old, []byte("\n")):
		line = line[1:]
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Sync(), f.Close())
}

// syncDir makes the key's name survive a power cut, as the secrets will.
func syncDir(path string) error {
	if runtime.GOOS == "windows" { // which cannot flush a folder
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
