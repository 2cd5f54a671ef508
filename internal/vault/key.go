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
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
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
