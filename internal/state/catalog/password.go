package catalog

import (
	"cmp"
	"crypto"
	"crypto/hmac"
	_ "crypto/md5" // for RabbitMQ's hashes
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// The algorithms by which a password may be hashed. The names are on disk.
//
//	PBKDF2               | rounds u32, big-endian | salt, 16 bytes | PBKDF2-HMAC-SHA-512, 32 bytes |
//	SHA256, SHA512, MD5  | salt, 4 bytes | the digest of the salt and the password |    as in RabbitMQ
const (
	PBKDF2 = "pbkdf2"
	SHA256 = "sha256"
	SHA512 = "sha512"
	MD5    = "md5"
)

var digests = map[string]crypto.Hash{SHA256: crypto.SHA256, SHA512: crypto.SHA512, MD5: crypto.MD5}

const (
	digestSalt = 4
	slowSalt   = 4 + 16 // with the rounds
	slowKey    = 32
	rounds     = 210_000
	maxRounds  = 10 * rounds

	// PublicPassword is guest's. Everybody knows it, so a slow hash would protect nothing.
	PublicPassword = "guest"
)

// Credential is how a user logs in: a Password, or else a Hash. With neither, no password will do.
type Credential struct {
	Password  string // is never returned
	Algorithm string // if empty, the node's for a Password and SHA256 for a Hash
	Hash      []byte
	// ScramKeys, which may be empty, go with the Hash.
	ScramKeys []byte
	// MayBeUnusable accepts a Hash that no password can match, so that one stale user does not stop a whole import.
	MayBeUnusable bool
}

// problem says why no password can match the hash, or else nothing. c may be nil.
func (c *Credential) problem() string {
	if c == nil || len(c.Hash) == 0 || c.Password != "" {
		return ""
	}
	return secret{algorithm: cmp.Or(c.Algorithm, SHA256), hash: string(c.Hash)}.problem()
}

// A secret is a hashed password.
type secret struct {
	algorithm, hash string
	scramKeys       string // empty if there are none; see scram.go
	cache           *loginCache
}

// A loginCache is what logins have shown of a secret since the node started.
type loginCache struct {
	// fastDigest is a keyed digest of the right password, known once that has been seen, and never stored. With it, reconnects
	// and polling need no slow hash, and a guesser cannot tie up the processor.
	fastDigest atomic.Pointer[[]byte]
	// scramKeys are those of the right password, if it has been seen while the secret had none.
	scramKeys atomic.Pointer[string]
	failures
}

var fastDigestKey = []byte(rand.Text())

func fastDigestOf(password string) []byte { return Sign(crypto.SHA256, fastDigestKey, password) }

func hashPassword(algorithm, salt, password string) string {
	if algorithm == PBKDF2 {
		// It fails only for a key of a forbidden length.
		key, _ := pbkdf2.Key(sha512.New, password, []byte(salt[4:]), int(binary.BigEndian.Uint32([]byte(salt))), slowKey)
		return salt + string(key)
	}
	h := digests[algorithm].New()
	h.Write([]byte(salt + password))
	return string(h.Sum([]byte(salt)))
}

// PortableHash returns RabbitMQ's salted SHA-256 in base64, which serves as a password_hash in either broker.
func PortableHash(password string) string {
	salt := make([]byte, digestSalt)
	rand.Read(salt)
	return base64.StdEncoding.EncodeToString([]byte(hashPassword(SHA256, string(salt), password)))
}

func (c *Catalog) newSecret(user string, given Credential) (_ secret, err error) {
	s := secret{algorithm: cmp.Or(given.Algorithm, SHA256), hash: string(given.Hash), cache: new(loginCache)}
	if given.Password != "" && given.Algorithm == "" {
		s.algorithm = cmp.Or(c.options.Hashing, PBKDF2)
		if s.algorithm == PBKDF2 && given.Password == PublicPassword {
			s.algorithm = SHA256
		}
	}
	if problem := s.problem(); problem != "" && (given.Password != "" || !given.MayBeUnusable) {
		return s, refusal.New(refusal.Precondition, "%s", problem)
	}
	if given.Password == "" {
		s.scramKeys, err = importedScramKeys(given)
		return s, err
	}
	// Tools set the same password again and again. That must not look like a change, nor end the user's sessions.
	if u := c.findUser(user); u != nil && u.algorithm == s.algorithm && u.hash != "" && u.problem() == "" && u.accepts(given.Password) {
		return c.withScramKeys(u.secret, given.Password), nil
	}
	salt := make([]byte, slowSalt)
	rand.Read(salt)
	if s.algorithm == PBKDF2 {
		binary.BigEndian.PutUint32(salt, rounds)
	} else {
		salt = salt[:digestSalt]
	}
	s.hash = hashPassword(s.algorithm, string(salt), given.Password)
	s.cache.fastDigest.Store(new(fastDigestOf(given.Password)))
	return c.withScramKeys(s, given.Password), nil
}

// problem says what is wrong with the algorithm, or with the hash if there is one.
func (s secret) problem() string {
	switch {
	case s.algorithm != PBKDF2 && digests[s.algorithm] == 0:
		return fmt.Sprintf("unknown hashing algorithm '%.64s'", s.algorithm)
	case s.hash != "" && s.salt() == "":
		return fmt.Sprintf("the password hash, of %d bytes, was not made by %s: name the right hashing algorithm", len(s.hash), s.algorithm)
	}
	return ""
}

// salt is empty unless the hash has the form of its algorithm.
func (s secret) salt() string {
	if digest := digests[s.algorithm]; digest != 0 && len(s.hash) == digestSalt+digest.Size() {
		return s.hash[:digestSalt]
	}
	if s.algorithm == PBKDF2 && len(s.hash) == slowSalt+slowKey {
		if n := binary.BigEndian.Uint32([]byte(s.hash)); n > 0 && n <= maxRounds {
			return s.hash[:slowSalt]
		}
	}
	return ""
}

// isSlow reports whether accepts would run the slow hash, which only the hashQueue may do.
func (s secret) isSlow() bool { return s.algorithm == PBKDF2 && s.cache.fastDigest.Load() == nil }

// checkQuickly is for a secret that is not slow.
func (s secret) checkQuickly(password string) error {
	if !s.accepts(password) {
		return errWrongPassword
	}
	return nil
}

func (s secret) accepts(password string) bool {
	if digest := s.cache.fastDigest.Load(); digest != nil {
		return hmac.Equal(*digest, fastDigestOf(password))
	}
	salt := s.salt()
	if salt == "" || subtle.ConstantTimeCompare([]byte(hashPassword(s.algorithm, salt, password)), []byte(s.hash)) == 0 {
		return false
	}
	s.cache.fastDigest.Store(new(fastDigestOf(password)))
	return true
}
