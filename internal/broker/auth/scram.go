package auth

import (
	"bytes"
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// This file is the server's side of SCRAM (RFC 5802), without channel binding, as in Kafka. It uses no library since those
// insist on the RFC's final nonce, which librdkafka before 2.6.1 does not send.

const scramName = `(?:[^=,\x00]|=2C|=3D)+`

var (
	// The groups are the header, whom to act as, the rest, the user and the nonce.
	scramFirst = regexp.MustCompile(`^([ny],(?:a=(` + scramName + `))?,)(n=(` + scramName + `),r=([!-+\--~]+)(?:,[A-Za-z]+=[^,]*)*)$`)
	// The groups are all but the proof, the header in base64, the nonce and the proof.
	scramFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,[A-Za-z]+=[^,]*)*),p=([^,]+)$`)

	scramUnescaper = strings.NewReplacer("=2C", ",", "=3D", "=")
)

// A scramExchange is what the last step needs of the first.
type scramExchange struct {
	catalog.ScramCredential
	digest                           crypto.Hash
	header, clientNonce, nonce, said string
}

// A verdict is the outcome of a mechanism that has checked the client itself.
type verdict struct {
	principal catalog.Principal
	refusal   error
}

func readScramFirst(digest crypto.Hash) Mechanism {
	return func(e *Exchange, response []byte) ([]byte, Mechanism, error) {
		parts := scramFirst.FindStringSubmatch(string(response))
		if parts == nil || parts[2] != "" && parts[2] != parts[4] { // nobody may act as another
			return nil, nil, ErrMalformed
		}
		e.User = scramUnescaper.Replace(parts[4])
		s := &scramExchange{
			ScramCredential: e.authenticator.catalog.ScramCredential(e.User, digest),
			digest:          digest, header: parts[1], clientNonce: parts[5], nonce: parts[5] + rand.Text(),
		}
		challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(s.Salt), catalog.ScramIterations)
		s.said = parts[3] + "," + challenge
		return []byte(challenge), s.readFinal, nil
	}
}

func (s *scramExchange) readFinal(e *Exchange, response []byte) ([]byte, Mechanism, error) {
	parts := scramFinal.FindStringSubmatch(string(response))
	// librdkafka puts its own part before the nonce once more.
	if parts == nil || parts[2] != base64.StdEncoding.EncodeToString([]byte(s.header)) || parts[3] != s.nonce && parts[3] != s.clientNonce+s.nonce {
		return nil, nil, ErrMalformed
	}
	proof, err := base64.StdEncoding.DecodeString(parts[4])
	if err != nil || len(proof) != s.digest.Size() {
		return nil, nil, ErrMalformed
	}
	said := s.said + "," + parts[1]
	e.verdict = s.judge(e, proof, said)
	return base64.StdEncoding.AppendEncode([]byte("v="), catalog.Sign(s.digest, s.ServerKey, said)), nil, nil
}

func (s *scramExchange) judge(e *Exchange, proof []byte, said string) *verdict {
	switch {
	case s.Refusal != nil:
		return &verdict{refusal: s.Refusal}
	case !s.isProvenBy(proof, said):
		return &verdict{refusal: refusal.New(refusal.Denied, "wrong password for user '%s'", e.User)}
	}
	p, err := e.authenticator.catalog.Refresh(s.Principal) // the password may have changed since the first step
	return &verdict{p, err}
}

func (s *scramExchange) isProvenBy(proof []byte, said string) bool {
	clientKey := bytes.Clone(proof)
	subtle.XORBytes(clientKey, proof, catalog.Sign(s.digest, s.StoredKey, said))
	stored := s.digest.New()
	stored.Write(clientKey)
	return hmac.Equal(stored.Sum(nil), s.StoredKey)
}
