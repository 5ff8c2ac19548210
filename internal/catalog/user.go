package catalog

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"slices"

	"github.com/usagi-mq/usagi/internal/refusal"
)

const (
	administratorTag = "administrator"
	impersonatorTag  = "impersonator"

	// saltedSHA256 is RabbitMQ's default: the salt, then the SHA-256 of the salt and the password.
	saltedSHA256 = "sha256"
	saltSize     = 4
)

// user never changes: PutUser replaces it.
type user struct {
	name            string
	algorithm, hash string
	tags            []string
}

func newUser(name, password string, tags []string) (user, error) {
	u := user{name: name, algorithm: saltedSHA256, tags: slices.Clone(tags)}
	if password != "" {
		salt := make([]byte, saltSize)
		rand.Read(salt)
		u.hash = string(hashPassword(string(salt), password))
	}
	return u, checkName("user", name)
}

func hashPassword(salt, password string) []byte {
	sum := sha256.Sum256([]byte(salt + password))
	return append([]byte(salt), sum[:]...)
}

// PutUser creates a user, or replaces the password and tags of one and keeps its permissions. A
// user whose password is empty cannot log in with any.
func (c *Catalog) PutUser(name, password string, tags []string) error {
	u, err := newUser(name, password, tags)
	if err != nil {
		return err
	}
	return c.mutate(func(p *plan) error {
		p.add(true, &putUser{u})
		return nil
	})
}

// DeleteUser deletes a user and its permissions.
func (c *Catalog) DeleteUser(name string) error {
	return c.mutate(func(p *plan) error {
		if c.state.users[name] == nil {
			return noUser(refusal.NotFound, name)
		}
		p.add(true, &deleteUser{name})
		return nil
	})
}

// Authenticate checks a password. A refusal gives the cause, which is for the log: it would tell a
// stranger which users exist.
func (c *Catalog) Authenticate(name, password string) error {
	var u *user
	c.read(func() { u = c.state.users[name] })

	// Hash in every case, so that the time taken does not tell that either.
	var stored string
	if u != nil {
		stored = u.hash
	}
	salt := stored[:min(saltSize, len(stored))]
	matches := subtle.ConstantTimeCompare(hashPassword(salt, password), []byte(stored)) == 1

	switch {
	case u == nil:
		return noUser(refusal.Denied, name)
	case u.hash == "":
		return refusal.New(refusal.Denied, "user '%s' has no password", name)
	case u.algorithm != saltedSHA256:
		return refusal.New(refusal.Denied, "the password of user '%s' is hashed with '%s', which this release lacks", name, u.algorithm)
	case !matches:
		return refusal.New(refusal.Denied, "wrong password for user '%s'", name)
	}
	return nil
}

func noUser(kind refusal.Kind, name string) error {
	return refusal.New(kind, "user '%s' not found", name)
}
