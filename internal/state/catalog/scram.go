package catalog

import (
	"context"
	"crypto"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// SCRAM (RFC 5802) checks a proof against keys that only the password itself can give. They are cheaper to guess from than a
// PBKDF2 hash, so none are made until a node that offers SCRAM has enabled them.
//
// A user's keys go with one hash, and end with it. One who has only a hash gets them when the password is next seen. They are
// on disk, and in exported definitions, as:
//
//	| tag of the hash, 16 bytes | salt, 16 bytes | stored key, server key by SHA-256 | the same by SHA-512 |

// ScramIterations is Kafka's default. A client pays for them on every connection.
const ScramIterations = 4096

const (
	scramTag  = 16
	scramSalt = 16
	scramSize = scramTag + scramSalt + 2*32 + 2*64
)

var scramDigests = []crypto.Hash{crypto.SHA256, crypto.SHA512}

// A ScramCredential is what a server needs to check one user's proof.
type ScramCredential struct {
	Salt, StoredKey, ServerKey []byte
	// Principal is whom the right proof stands for, unless there is a Refusal. That is for the log. The rest is then a decoy,
	// whose salt is as steady as a real one, so that a stranger cannot tell which users exist.
	Principal Principal
	Refusal   error
}

// Sign is the HMAC of a text.
func Sign(digest crypto.Hash, key []byte, text string) []byte {
	mac := hmac.New(digest.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func scramTagOf(hash string) string {
	sum := sha256.Sum256([]byte(hash))
	return string(sum[:scramTag])
}

// deriveScramKeys takes the password as it is, without SASLprep, as Kafka does.
func deriveScramKeys(hash, password string) string {
	salt := make([]byte, scramSalt)
	rand.Read(salt)
	keys := append([]byte(scramTagOf(hash)), salt...)
	for _, digest := range scramDigests {
		salted, _ := pbkdf2.Key(digest.New, password, salt, ScramIterations, digest.Size()) // it fails only for a forbidden length
		stored := digest.New()
		stored.Write(Sign(digest, salted, "Client Key"))
		keys = append(stored.Sum(keys), Sign(digest, salted, "Server Key")...)
	}
	return string(keys)
}

// importedScramKeys drops keys that were exported with another hash, so that a password which has been replaced in a file
// does not go on working.
func importedScramKeys(given Credential) (string, error) {
	switch keys := string(given.ScramKeys); {
	case keys != "" && len(keys) != scramSize:
		return "", refusal.New(refusal.Precondition, "scram_keys has %d bytes, and an export has %d: leave it out", len(keys), scramSize)
	case keys == "" || len(given.Hash) == 0 || keys[:scramTag] != scramTagOf(string(given.Hash)):
		return "", nil
	default:
		return keys, nil
	}
}

// EnableScram has SCRAM keys made for passwords from now on, by every node.
func (c *Catalog) EnableScram() error {
	return c.mutate(func(p *plan) error {
		if c.state.scramDecoyKey == "" {
			p.add(true, &enableScram{rand.Text()})
		}
		return nil
	})
}

func (c *Catalog) isScramEnabled() (enabled bool) {
	c.read(func() { enabled = c.state.scramDecoyKey != "" })
	return enabled
}

// withScramKeys adds the keys of the secret's password, if they are wanted and missing.
func (c *Catalog) withScramKeys(s secret, password string) secret {
	if s.scramKeys == "" && c.isScramEnabled() {
		s.scramKeys = s.learnScramKeys(password)
	}
	return s
}

// learnScramKeys derives them once from the right password. They serve on this node until they are stored.
func (s secret) learnScramKeys(password string) string {
	if s.cache.scramKeys.Load() == nil {
		s.cache.scramKeys.CompareAndSwap(nil, new(deriveScramKeys(s.hash, password)))
	}
	return *s.cache.scramKeys.Load()
}

// knownScramKeys returns those that are stored, or else those that are about to be.
func (s secret) knownScramKeys() string {
	if learned := s.cache.scramKeys.Load(); s.scramKeys == "" && learned != nil {
		return *learned
	}
	return s.scramKeys
}

// sawPassword is told of a right password. A login does not wait for the keys to be stored, since that needs a majority.
func (c *Catalog) sawPassword(u *user, password string) {
	if c.withScramKeys(u.secret, password).scramKeys != u.scramKeys {
		notify.Signal(c.scramKeysLearned)
	}
}

// OfferPassword gives a user SCRAM keys, if they are missing and the password is the user's.
func (c *Catalog) OfferPassword(name, password string) {
	if u := c.findUser(name); u != nil && u.scramKeys == "" && password != "" && c.isScramEnabled() && u.accepts(password) {
		c.sawPassword(u, password)
	}
}

// StoreScramKeys commits the keys that logins have given, until ctx ends. After a failure the next such login has it try again.
func (c *Catalog) StoreScramKeys(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.scramKeysLearned:
		}
		err := c.mutate(func(p *plan) error {
			for _, u := range c.state.users {
				if keys := u.knownScramKeys(); keys != u.scramKeys {
					p.add(true, &putScramKeys{u.name, keys})
				}
			}
			return nil
		})
		if err != nil && ctx.Err() == nil && !refusal.Is(err, refusal.Unavailable) {
			c.logger.Warn("a user's SCRAM keys could not be stored", "error", err)
		}
	}
}

// ScramCredential looks up a user's keys for SHA-256 or SHA-512.
func (c *Catalog) ScramCredential(name string, digest crypto.Hash) ScramCredential {
	var u *user
	var decoyKey string
	c.read(func() { u, decoyKey = c.state.users[name], c.state.scramDecoyKey })
	credential := ScramCredential{Salt: Sign(crypto.SHA256, []byte(decoyKey), name)[:scramSalt]}
	switch {
	case u == nil:
		credential.Refusal = noUser(refusal.Denied, name)
	case u.hash == "":
		credential.Refusal = refusal.New(refusal.Denied, "user '%s' has no password", name)
	case u.knownScramKeys() == "":
		credential.Refusal = refusal.New(refusal.Denied, "user '%s' has no SCRAM keys yet, since only a hash of the password is known: "+
			"log in with it once in another way, such as by PLAIN or rabbitmqctl authenticate_user, or set it again", name)
	default:
		keys := []byte(u.knownScramKeys()[scramTag:])
		credential.Principal, credential.Salt, keys = u.principal(), keys[:scramSalt], keys[scramSalt:]
		for _, earlier := range scramDigests[:slices.Index(scramDigests, digest)] {
			keys = keys[2*earlier.Size():]
		}
		credential.StoredKey, credential.ServerKey = keys[:digest.Size()], keys[digest.Size():2*digest.Size()]
	}
	return credential
}
