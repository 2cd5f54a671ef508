package gate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/audit"
	"github.com/procura/procura/internal/store"
	"github.com/procura/procura/internal/vault"
)

const (
	// signingSlot is the vault's slot for the private key that signs delegated
	// tokens, and publishedSetting lists the public halves, the current one first.
	signingSlot      = "procura:delegation"
	publishedSetting = "delegation keys"
	// keptPublished is how long a replaced key stays listed: a token's life, and
	// as long again for a call that was admitted just before.
	keptPublished = 2 * tokenLife
)

type publishedKey struct {
	Key   jose.JSONWebKey `json:"key"`
	Until time.Time       `json:"until,omitzero"`
}

// A keptSigner saves parsing the same private key for each token.
type keptSigner struct {
	jose.Signer
	jwk string
}

func published(v *store.View, now time.Time) (keys []publishedKey, err error) {
	doc, err := v.Setting(publishedSetting)
	if err != nil || doc == "" {
		return nil, err
	}
	err = json.Unmarshal([]byte(doc), &keys)
	return slices.DeleteFunc(keys, func(k publishedKey) bool { return !k.Until.IsZero() && now.After(k.Until) }), err
}

// JWKS returns the public keys under which delegated tokens may still be valid.
func (g *Gate) JWKS() (set jose.JSONWebKeySet, err error) {
	if err := g.Store.Sync(); err != nil {
		return set, err
	}
	// A verifier may ask before the first token is signed, and keep the answer.
	// Without a key for the vault there are no tokens, and nothing to list.
	_ = g.needSigningKey()
	keys, err := published(&g.Store.View, g.Store.Now())
	for _, k := range keys {
		set.Keys = append(set.Keys, k.Key)
	}
	return set, err
}

func (g *Gate) needSigningKey() error {
	if doc, err := g.Store.Setting(publishedSetting); err != nil || doc != "" {
		return err
	}
	_, err := g.newSigningKey(string(jose.ES256), g.process, false)
	return err
}

func (g *Gate) signer() (jose.Signer, error) {
	if err := g.needSigningKey(); err != nil {
		return nil, err
	}
	secret, err := g.Vault.Open(vault.Slot{Service: signingSlot})
	if err != nil {
		return nil, err
	}
	if kept := g.keptSigner.Load(); kept != nil && kept.jwk == secret.Value {
		return kept, nil
	}
	var key jose.JSONWebKey
	if key.UnmarshalJSON([]byte(secret.Value)) != nil {
		return nil, fmt.Errorf("the key for delegated tokens is damaged; run `procura jwks rotate`")
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, new(jose.SignerOptions).WithType("at+jwt"))
	if err == nil {
		g.keptSigner.Store(&keptSigner{signer, secret.Value})
	}
	return signer, err
}

// RotateSigningKey signs from now on with a new key, whose id it returns. alg is
// ES256, RS256, or empty for that of the old key, whose private half is destroyed.
func (g *Gate) RotateSigningKey(alg, by string) (string, error) {
	old, err := published(&g.Store.View, g.Store.Now())
	switch {
	case err != nil:
		return "", err
	case alg == "" && len(old) > 0:
		alg = old[0].Key.Algorithm
	case alg == "":
		alg = string(jose.ES256)
	}
	return g.newSigningKey(alg, by, true)
}

// newSigningKey leaves a key that exists, perhaps another process's, unless told to replace it.
func (g *Gate) newSigningKey(alg, by string, replace bool) (id string, err error) {
	key, err := generateKey(alg)
	if err != nil {
		return "", err
	}
	private, err := key.MarshalJSON()
	if err != nil {
		return "", err
	}
	row, err := g.Vault.Seal(vault.Slot{Service: signingSlot}, vault.Secret{Value: string(private)})
	if err != nil {
		return "", err
	}
	return key.KeyID, g.Store.Update(func(tx *store.Tx) error {
		keys, err := published(&tx.View, tx.Now)
		if err != nil || len(keys) > 0 && !replace {
			return err
		}
		if len(keys) > 0 {
			keys[0].Until = tx.Now.Add(keptPublished)
		}
		doc, err := json.Marshal(slices.Insert(keys, 0, publishedKey{Key: key.Public()}))
		if err != nil {
			return err
		}
		if err := tx.PutSecret(row); err != nil {
			return err
		}
		if err := tx.Set(publishedSetting, string(doc)); err != nil {
			return err
		}
		leaf := audit.Leaf{Kind: audit.KindSecret, Event: "signing key made", By: by}
		return audit.Record(tx, leaf, "delegated tokens are now signed with the key "+key.KeyID, key.Public())
	})
}

func generateKey(alg string) (key jose.JSONWebKey, err error) {
	var private crypto.Signer
	switch jose.SignatureAlgorithm(alg) {
	case jose.ES256:
		private, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case jose.RS256:
		private, err = rsa.GenerateKey(rand.Reader, 2048)
	default:
		err = fmt.Errorf("unknown algorithm %q: use ES256 or RS256", alg)
	}
	return jose.JSONWebKey{Key: private, KeyID: action.NewID("key"), Algorithm: alg, Use: "sig"}, err
}
