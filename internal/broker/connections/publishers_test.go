package connections

import (
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func TestPublishersWithoutConnectionsAreRememberedOnlySoMany(t *testing.T) {
	r := NewRegistry(Limits{}, nil)
	number := func(user, connection string) uint32 {
		return r.publishers.number(Publisher{"/", apitypes.Publisher{User: user, Connection: connection}})
	}
	connected, regular, once := number("ann", "a connection"), number("bob", ""), number("cy", "")
	for i := range 3 * rememberedPublishers {
		number(strconv.Itoa(i), "")
		if again := number("bob", ""); again != regular {
			t.Fatalf("a user's number has changed from %d to %d", regular, again)
		}
	}
	known := r.Publishers([]uint32{connected, regular, once})
	if len(known) != 2 || known[connected].User != "ann" || known[regular].User != "bob" {
		t.Errorf("it knows %v", known)
	}
	if n := len(r.publishers.present); n != rememberedPublishers+1 {
		t.Errorf("%d publishers are present", n)
	}
}
