package gate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/procura/procura/internal/action"
	"github.com/procura/procura/internal/store"
)

const (
	// authoritySetting holds the public certificate of the proxy's CA, so that
	// reading it takes no key.
	authoritySetting = "proxy certificate"
	authorityLife    = 20 * 365 * 24 * time.Hour
	leafLife         = 7 * 24 * time.Hour
)

// Authority returns the certificate of the proxy's CA as PEM. Only the first
// call in a home, which makes the CA, needs the vault's key.
func (g *Gate) Authority() (string, error) {
	if public, err := g.Store.Setting(authoritySetting); err != nil || public != "" {
		return public, err
	}
	ca, err := g.openAuthority()
	if err != nil {
		return "", err
	}
	public := pemOf("CERTIFICATE", ca.Leaf.Raw)
	return public, g.Store.Update(func(tx *store.Tx) error { return tx.Set(authoritySetting, public) })
}

// AuthorityIfUsed is Authority, except that it makes no CA, and returns "", as
// long as the policy has no service whose TLS the proxy would end.
func (g *Gate) AuthorityIfUsed() (string, error) {
	if public, err := g.Store.Setting(authoritySetting); err != nil || public != "" {
		return public, err
	}
	p, err := g.Store.Policy()
	if err != nil {
		return "", err
	}
	for _, mounts := range p.Mounts() {
		if mounts[0].TLS {
			return g.Authority()
		}
	}
	return "", nil
}

func (g *Gate) openAuthority() (tls.Certificate, error) {
	both, err := g.Vault.Own("proxy", newAuthority)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("opening the key of the proxy's CA: %w", err)
	}
	return tls.X509KeyPair([]byte(both), []byte(both))
}

func newAuthority() (string, error) {
	ca, err := newCertificate(&x509.Certificate{
		Subject:  pkix.Name{CommonName: "Procura proxy " + action.NewID("ca")},
		NotAfter: time.Now().Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, MaxPathLenZero: true,
	}, nil)
	if err != nil {
		return "", err
	}
	key, err := x509.MarshalPKCS8PrivateKey(ca.PrivateKey)
	return pemOf("CERTIFICATE", ca.Leaf.Raw) + pemOf("PRIVATE KEY", key), err
}

// Certificate returns a certificate from the proxy's CA for a connected
// service's address, and for no other.
func (g *Gate) Certificate(address string) (*tls.Certificate, error) {
	p, err := g.Store.Policy()
	if err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil || p.Mounts()[address] == nil {
		return nil, action.Problemf(action.UnknownService, "no service is connected at %q", address)
	}
	ca, err := g.openAuthority()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"Procura proxy"}},
		NotAfter: time.Now().Add(leafLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{host},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	return newCertificate(template, &ca)
}

// newCertificate makes a key and has issuer, or else that key, sign it.
// crypto/x509 adds the serial number and the key identifiers.
func newCertificate(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.BasicConstraintsValid = time.Now().Add(-time.Hour), true
	parent, signer := template, crypto.PrivateKey(key)
	if issuer == nil {
		template.NotBefore = time.Unix(0, 0) // the CA is kept, even if the clock was ahead when it was made
	} else {
		parent, signer = issuer.Leaf, issuer.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// ForgetPublicKeys withdraws the proxy's CA and the keys of delegated tokens,
// whose private halves are gone. New ones are made when they are needed.
func ForgetPublicKeys(tx *store.Tx) error {
	return errors.Join(tx.Set(authoritySetting, ""), tx.Set(publishedSetting, ""))
}
