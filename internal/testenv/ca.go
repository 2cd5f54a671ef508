package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A CA is a throwaway certificate authority. Unlike httptest's one certificate,
// what it issues is also accepted by strict clients such as Python's.
type CA struct {
	PEM  string // the authority's certificate
	File string // holds PEM; any user can read it
	Pool *x509.CertPool

	t   testing.TB
	own tls.Certificate
}

// NewCA makes a certificate authority that nothing else trusts.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca := &CA{t: t, Pool: x509.NewCertPool()}
	ca.own = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"},
		IsCA:    true, KeyUsage: x509.KeyUsageCertSign,
	})
	ca.Pool.AddCert(ca.own.Leaf)
	ca.PEM = pemText("CERTIFICATE", ca.own.Leaf.Raw)
	dir := tempDir(t)
	ca.File = filepath.Join(dir, "ca.pem")
	check(t, os.WriteFile(ca.File, []byte(ca.PEM), 0o644))
	check(t, os.Chmod(ca.File, 0o644))
	check(t, os.Chmod(dir, 0o755))
	return ca
}

// Issue returns a server certificate for loopback and any further host names.
func (ca *CA) Issue(names ...string) tls.Certificate {
	ca.t.Helper()
	return ca.sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "test server"},
		DNSNames:    append([]string{"localhost"}, names...),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
}

// IssueFiles is [CA.Issue] for another program, which may be [Unprivileged].
func (ca *CA) IssueFiles(names ...string) (certFile, keyFile string) {
	ca.t.Helper()
	cert := ca.Issue(names...)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	check(ca.t, err)
	dir := tempDir(ca.t)
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(ca.t, os.WriteFile(certFile, []byte(pemText("CERTIFICATE", cert.Leaf.Raw)), 0o600))
	check(ca.t, os.WriteFile(keyFile, []byte(pemText("PRIVATE KEY", key)), 0o600))
	Give(ca.t, dir)
	return certFile, keyFile
}

// Serve serves handler over HTTPS on loopback until the test ends.
func (ca *CA) Serve(handler http.Handler, names ...string) *httptest.Server {
	ca.t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue(names...)}}
	server.StartTLS()
	ca.t.Cleanup(server.Close)
	return server
}

// Client returns a client that trusts this authority alone and uses no proxy.
func (ca *CA) Client() *http.Client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool}}
	ca.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: Patience}
}

// sign completes a certificate. The first that it signs is the authority's own.
func (ca *CA) sign(cert *x509.Certificate) tls.Certificate {
	ca.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(ca.t, err)
	cert.BasicConstraintsValid = true
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signer := ca.own
	if cert.IsCA {
		signer = tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, signer.Leaf, key.Public(), signer.PrivateKey)
	check(ca.t, err)
	leaf, err := x509.ParseCertificate(der)
	check(ca.t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func pemText(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
