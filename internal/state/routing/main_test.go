package routing

import (
	"flag"
	"log"
	"testing"
)

// TestMain fixes the seed of the property tests. Pass -rapid.seed=0 for a random one.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}
