package vault

import (
	"bytes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	sealVersion = 1
	keySize     = 32
	idSize      = 8
	headerSize  = 1 + idSize
	maxKeyFile  = 64 << 10
)

// A Key seals the store's secrets.
//
// It is 32 random bytes, kept as 64 hexadecimal digits. HKDF-SHA256 with no salt
// derives from them an 8-byte id (info "procura key id v1") and a 32-byte cipher
// key (info "procura seal v1"). A sealed value is
//
//	version (1 byte, 0x01) | id (8) | random nonce (24) | ciphertext | tag (16)
//
// under XChaCha20-Poly1305, whose additional data is the version, the id and then
// the binding.
type Key struct {
	ID     string // the id in hexadecimal; it says nothing about the key
	header []byte
	aead   cipher.AEAD
}

// newKeyText returns a new key as it is kept.
func newKeyText() string {
	secret := make([]byte, keySize)
	rand.Read(secret)
	return hex.EncodeToString(secret)
}

// parseKey never quotes text, which may be a key with one digit missing.
func parseKey(text string) (*Key, error) {
	secret, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(secret) != keySize {
		return nil, errors.New("it does not hold a key (64 hexadecimal digits)")
	}
	id, err := hkdf.Key(sha256.New, secret, nil, "procura key id v1", idSize)
	if err != nil {
		return nil, err
	}
	sealing, err := hkdf.Key(sha256.New, secret, nil, "procura seal v1", chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	aead, err := chacha20poly1305.NewX(sealing)
	if err != nil {
		return nil, err
	}
	return &Key{ID: hex.EncodeToString(id), header: append([]byte{sealVersion}, id...), aead: aead}, nil
}

// Seal encrypts plain so that it opens only with the same key and binding.
func (k *Key) Seal(plain []byte, binding string) []byte {
	nonce := make([]byte, chacha20poly1305.NonceSizeX)
	rand.Read(nonce)
	return k.aead.Seal(slices.Concat(k.header, nonce), nonce, plain, k.additionalData(binding))
}

// Open undoes [Key.Seal].
func (k *Key) Open(sealed []byte, binding string) ([]byte, error) {
	const start = headerSize + chacha20poly1305.NonceSizeX
	switch {
	case len(sealed) > 0 && sealed[0] != sealVersion:
		return nil, fmt.Errorf("the secret is sealed in format %d, and this procura reads format %d; upgrade it", sealed[0], sealVersion)
	case len(sealed) < start+chacha20poly1305.Overhead:
		return nil, errors.New("the sealed secret is cut short; enter it again with `procura connect`")
	case !bytes.HasPrefix(sealed, k.header):
		return nil, fmt.Errorf("the secret is sealed with key %x, not with key %s; use that key, or enter the secret again with `procura connect`", sealed[1:headerSize], k.ID)
	}
	plain, err := k.aead.Open(nil, sealed[headerSize:start], sealed[start:], k.additionalData(binding))
	if err != nil {
		return nil, errors.New("the secret was stored for another url, ca or auth, or is damaged; enter it again with `procura connect`")
	}
	return plain, nil
}

func (k *Key) additionalData(binding string) []byte { return slices.Concat(k.header, []byte(binding)) }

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
