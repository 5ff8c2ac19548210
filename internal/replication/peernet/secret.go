package peernet

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"sync"
)

const (
	// protocolName tells a cluster port from any other that speaks TLS.
	protocolName = "usagi-cluster"

	// Whoever connects sees the public key, and can then guess secrets offline, so each guess must be costly. Nodes that
	// differ in either of these have different keys.
	keySalt   = "usagi cluster key 1"
	keyRounds = 600_000
)

// credentials are derived from the secret. All nodes have the same key, so a peer that signs the handshake with it holds the
// secret. Nothing else in the certificate is looked at.
type credentials struct {
	public ed25519.PublicKey
	tls    *tls.Config
}

// derived has a func() (*credentials, error) for the hash of each secret that the process has used.
var derived sync.Map

func credentialsOf(secret []byte) (*credentials, error) {
	if len(secret) == 0 {
		return nil, errors.New("a cluster needs a secret")
	}
	once, _ := derived.LoadOrStore(sha256.Sum256(secret), sync.OnceValues(func() (*credentials, error) { return derive(secret) }))
	return once.(func() (*credentials, error))()
}

func derive(secret []byte) (*credentials, error) {
	seed, err := pbkdf2.Key(sha256.New, string(secret), []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &credentials{public: key.Public().(ed25519.PublicKey), tls: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{protocolName},
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		// With these two, TLS still checks that the peer owns the key it shows. That it is the right
		// key is checked by [credentials.sharedWith], after the handshake and before any byte of
		// ours, so that both ends can name the fault.
		InsecureSkipVerify:          true,
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}

func (c *credentials) sharedWith(peer tls.ConnectionState) bool {
	return len(peer.PeerCertificates) > 0 && c.public.Equal(peer.PeerCertificates[0].PublicKey)
}
