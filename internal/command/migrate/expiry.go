package migrate

import (
	"context"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

// keepInUse keeps queues with x-expires from being deleted at the node, along with the moved messages, before any
// consumer can have come. Asking what a queue can take counts as a use. It goes on until stop is called.
func (m *migration) keepInUse(ctx context.Context) (stop func()) {
	paths := map[time.Duration][]string{}
	for _, q := range m.queues {
		if q.expires != unlimited {
			every := max(time.Duration(min(q.expires/3, time.Hour.Milliseconds()))*time.Millisecond, retryEvery)
			paths[every] = append(paths[every], loadPath(q.Vhost, q.Name))
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var users sync.WaitGroup
	for every, alike := range paths {
		users.Go(func() {
			for more := true; more; more = clock.Pause(ctx, every) {
				for _, path := range alike {
					_ = m.node.Get(ctx, path, nil) // the move itself reports a node that is down
				}
			}
		})
	}
	return func() {
		cancel()
		users.Wait()
	}
}
