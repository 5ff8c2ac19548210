package migrate

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestTheSourcesPEMFilesMayHaveByteOrderMarks(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	certificate, certErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	utf16, utf16Err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
	utf8 := append([]byte("\ufeff"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	if err := errors.Join(certErr, keyErr, utf16Err, os.WriteFile(certFile, utf16, 0o600), os.WriteFile(keyFile, utf8, 0o600)); err != nil {
		t.Fatal(err)
	}
	files := url.Values{"cacertfile": {certFile}, "certfile": {certFile}, "keyfile": {keyFile}}
	s, err := newSource(Options{AMQP: "amqps://u:p@127.0.0.1?" + files.Encode(), HTTP: "http://127.0.0.1"}) // which does not connect
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	if !bytes.Equal(s.tls.Certificates[0].Certificate[0], certificate) {
		t.Error("another certificate was read")
	}
}
