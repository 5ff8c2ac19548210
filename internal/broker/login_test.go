package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestEveryRefusedLoginTakesTheSameTimeAndAnAcceptedOneNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openRig(t, testOptions(crashfs.New(), broker.Sizes{}))
		defer r.close()
		for _, c := range []struct {
			user, password string
			want           time.Duration
		}{{"guest", "guest", 0}, {"guest", "old", broker.RefusalTime}, {"guest", "", broker.RefusalTime}, {"nobody", "guest", broker.RefusalTime}} {
			began := time.Now()
			err := r.broker.Authenticate(c.user, c.password, "127.0.0.1:1")
			if took := time.Since(began); took != c.want || (err == nil) != (c.want == 0) {
				t.Errorf("%s with %q gets %v after %v", c.user, c.password, err, took)
			}
		}
	})
}
