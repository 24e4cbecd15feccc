package swap

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
)

// certify gives each site a certificate for its name alone, so that no HTTP/2 client shares a connection
// between two. It returns their issuer, which can vouch for no other name, and whose key is then forgotten.
func certify(sites []*site) (issuerPEM []byte, err error) {
	loopback := net.IPv4(127, 0, 0, 1).To4()
	began, ends := time.Now().AddDate(0, 0, -2), time.Now().AddDate(1, 0, 0) // an engine's VM may have a slow clock
	issuer := &x509.Certificate{
		Subject: pkix.Name{CommonName: "mcp-box gate " + rand.Text()[:8]}, NotBefore: began, NotAfter: ends,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		PermittedDNSDomainsCritical: true, PermittedIPRanges: []*net.IPNet{{IP: loopback, Mask: net.CIDRMask(32, 32)}},
	}
	for _, s := range sites {
		issuer.PermittedDNSDomains = append(issuer.PermittedDNSDomains, s.name)
	}
	root, err := sign(issuer, nil)
	if err != nil {
		return nil, err
	}
	for _, s := range sites {
		leaf := &x509.Certificate{
			Subject: pkix.Name{Organization: []string{"mcp-box"}}, DNSNames: []string{s.name}, NotBefore: began, NotAfter: ends,
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}
		if s.name == policy.Localhost {
			leaf.IPAddresses = []net.IP{loopback}
		}
		if s.certificate, err = sign(leaf, root); err != nil {
			return nil, err
		}
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Leaf.Raw}), nil
}

// sign makes a key and its certificate. With no issuer, that signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
