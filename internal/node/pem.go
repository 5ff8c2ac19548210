package node

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/youmark/pkcs8"

	"github.com/usagi-mq/usagi/internal/base/textfile"
	"github.com/usagi-mq/usagi/internal/config"
)

// pemFiles is the text of a certificate, of its key, and of the CAs.
type pemFiles struct{ certificate, key, authorities string }

func readPEM(s *config.TLS) (f pemFiles, err error) {
	f.certificate, err = textfile.Read(s.CertFile)
	if err == nil {
		f.key, err = textfile.Read(s.KeyFile)
	}
	if err == nil && s.CAFile != "" {
		f.authorities, err = textfile.Read(s.CAFile)
	}
	return f, err
}

func (f pemFiles) parse(s *config.TLS) (chain []*x509.Certificate, key crypto.PrivateKey, authorities []*x509.Certificate, err error) {
	chain, err = parseCertificates(f.certificate)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("%s: %w", s.CertFile, err)
	}
	if s.CAFile != "" {
		authorities, err = parseCertificates(f.authorities)
		if err != nil {
			return nil, nil, nil, fmt.Errorf("%s: %w", s.CAFile, err)
		}
	}
	block, err := decryptKey(f.key, s.Password)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("%s: %w", s.KeyFile, err)
	}
	pair, err := tls.X509KeyPair([]byte(f.certificate), pem.EncodeToMemory(block))
	if err != nil {
		return nil, nil, nil, fmt.Errorf("%s and %s: %w", s.CertFile, s.KeyFile, err)
	}
	return completeChain(chain, authorities), pair.PrivateKey, authorities, nil
}

// readKeyPair reads a certificate that the node presents as a client.
func readKeyPair(certFile, keyFile, password string) (*tls.Certificate, error) {
	s := &config.TLS{CertFile: certFile, KeyFile: keyFile, Password: password}
	files, err := readPEM(s)
	if err != nil {
		return nil, err
	}
	chain, key, _, err := files.parse(s)
	if err != nil {
		return nil, err
	}
	return new(pairOf(chain, key)), nil
}

func pairOf(chain []*x509.Certificate, key crypto.PrivateKey) tls.Certificate {
	pair := tls.Certificate{PrivateKey: key, Leaf: chain[0]}
	for _, certificate := range chain {
		pair.Certificate = append(pair.Certificate, certificate.Raw)
	}
	return pair
}

func blocksOf(text string) (blocks []*pem.Block) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

func parseCertificates(text string) (certificates []*x509.Certificate, err error) {
	for _, block := range blocksOf(text) {
		if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, err
			}
			certificates = append(certificates, certificate)
		}
	}
	switch {
	case len(certificates) < strings.Count(text, "-----BEGIN CERTIFICATE-----"):
		return nil, errors.New("a certificate is cut short or damaged")
	case len(certificates) == 0:
		return nil, errors.New("it holds no certificate in PEM, which begins -----BEGIN CERTIFICATE-----")
	}
	return certificates, nil
}

// decryptKey finds a private key, and decrypts it if need be.
//
//nolint:staticcheck // OpenSSL's older encryption is weak, but keys that have it are in use.
func decryptKey(text, password string) (*pem.Block, error) {
	blocks := blocksOf(text)
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, errors.New("it holds no private key in PEM: set keyfile to the one that does")
	}
	block, older := blocks[i], x509.IsEncryptedPEMBlock(blocks[i])
	var der []byte
	var err error
	switch {
	case !older && block.Type != "ENCRYPTED PRIVATE KEY":
		return block, nil
	case password == "":
		return nil, errors.New("the key is encrypted: set password beside keyfile")
	case older:
		der, err = x509.DecryptPEMBlock(block, []byte(password))
	default:
		var key any
		key, err = pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err == nil {
			der, err = x509.MarshalPKCS8PrivateKey(key)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decrypt the key: %w", err)
	}
	return &pem.Block{Type: "PRIVATE KEY", Bytes: der}, nil
}

// completeChain adds the intermediates that a chain lacks from among the CAs, as Erlang does.
func completeChain(chain, authorities []*x509.Certificate) []*x509.Certificate {
	for {
		last := chain[len(chain)-1]
		i := slices.IndexFunc(authorities, func(a *x509.Certificate) bool {
			return !selfIssued(a) && bytes.Equal(a.RawSubject, last.RawIssuer) && !slices.ContainsFunc(chain, a.Equal) && last.CheckSignatureFrom(a) == nil
		})
		if i < 0 {
			return chain
		}
		chain = append(chain, authorities[i])
	}
}

func selfIssued(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, c.RawIssuer) }
