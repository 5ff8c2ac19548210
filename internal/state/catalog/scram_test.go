package catalog

import (
	"bytes"
	"context"
	"crypto"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

func (n *node) scramKeysOf(name string) string { return n.findUser(name).scramKeys }

func (n *node) lacksScramKeys(name string) {
	n.t.Helper()
	if err := n.ScramCredential(name, crypto.SHA256).Refusal; err == nil || !strings.Contains(err.Error(), "has no SCRAM keys yet") {
		n.t.Fatalf("%s gets %v", name, err)
	}
}

func TestScramKeysLastAsLongAsTheirHash(t *testing.T) {
	n := newNode(t)
	n.ok(n.PutUser("ann", "one", nil))
	n.ok(errOf(n.Authenticate("", "ann", "one")))
	n.lacksScramKeys("ann")

	n.ok(n.EnableScram())
	n.ok(n.PutUser("ann", "one", nil))
	first, exported := n.scramKeysOf("ann"), n.Accounts("ann")
	hashOnly := func() Definitions {
		return Definitions{Users: []User{{Name: "ann", Credential: &Credential{Algorithm: exported.Users[0].Credential.Algorithm, Hash: exported.Users[0].Credential.Hash}}}}
	}
	n.ok(n.PutUser("ann", "one", []string{"management"}))
	n.ok(n.put(Definitions{Users: []User{{Name: "ann", Tags: []string{}}}}))
	n.ok(n.put(hashOnly()))
	if first == "" || n.scramKeysOf("ann") != first || n.restart().scramKeysOf("ann") != first || replay(t, n.Snapshot()).scramKeysOf("ann") != first {
		t.Fatal("the keys have not lasted")
	}

	n.ok(n.PutUser("ann", "two", nil))
	if second := n.restart().scramKeysOf("ann"); second == first || second == "" {
		t.Error("a new password has no new keys")
	}
	for what, c := range map[string]Credential{
		"none": {}, "a hash": *hashOnly().Users[0].Credential,
		"another hash beside the old keys": {Hash: bytes.Repeat([]byte{1}, 36), ScramKeys: []byte(first)},
	} {
		n.ok(n.PutUser("ann", "two", nil))
		n.ok(n.put(Definitions{Users: []User{{Name: "ann", Credential: &c}}}))
		if n.ScramCredential("ann", crypto.SHA512).Refusal == nil || n.restart().scramKeysOf("ann") != "" {
			t.Errorf("keys are left after the password has become %s", what)
		}
	}

	other := newNode(t)
	other.ok(other.put(exported))
	if other.scramKeysOf("ann") != first {
		t.Error("an import has lost the keys")
	}
	exported.Users[0].Credential.ScramKeys = []byte("short")
	other.refused(other.put(exported), refusal.Precondition, "scram_keys has 5 bytes, and an export has 224: leave it out")
}

func TestALoginGivesScramKeysToAUserWhoHasOnlyAHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.ok(n.PutUser("ann", "one", nil))
		n.ok(n.PutUser("bob", "one", nil))
		n.ok(n.EnableScram())
		n.refused(errOf(n.Authenticate("", "ann", "wrong")), refusal.Denied, "wrong password for user 'ann'")
		n.OfferPassword("ann", "wrong")
		n.lacksScramKeys("ann")

		n.ok(errOf(n.Authenticate("", "ann", "one")))
		n.ok(errOf(n.Authenticate("", "bob", "one")))
		n.ok(n.ScramCredential("ann", crypto.SHA256).Refusal)
		n.ok(n.put(Definitions{Users: []User{{Name: "bob", Credential: &Credential{Hash: make([]byte, 36)}}}})) // before his keys are stored
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go n.StoreScramKeys(ctx)
		synctest.Wait()
		if again := n.restart(); again.scramKeysOf("ann") == "" || again.scramKeysOf("bob") != "" {
			t.Errorf("ann has the keys %q, and bob %q", again.scramKeysOf("ann"), again.scramKeysOf("bob"))
		}
	})
}

func TestADecoysSaltIsSteadyAndCannotBeForeseen(t *testing.T) {
	n, other := newNode(t), newNode(t)
	n.ok(n.EnableScram())
	other.ok(other.EnableScram())
	salt := func(n *node, name string) string { return string(n.ScramCredential(name, crypto.SHA256).Salt) }
	first := salt(n, "nobody")
	n.ok(n.EnableScram())
	n.ok(n.PutUser("ann", "one", nil))
	if salt(n.restart(), "nobody") != first || salt(replay(t, n.Snapshot()), "nobody") != first || len(first) != len(salt(n, "ann")) {
		t.Error("a decoy can be told from a user")
	}
	if salt(n, "another") == first || salt(other, "nobody") == first {
		t.Error("a decoy's salt is also another name's, or another site's")
	}
}

func BenchmarkDeriveScramKeys(b *testing.B) {
	for b.Loop() {
		deriveScramKeys("hash", "password")
	}
}
