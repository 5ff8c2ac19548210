package broker

import (
	"context"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A storm of declares, or of deletions, gets so many lines at once, and then so many a second.
const routineBurst, routineRate = 200, 20

// An auditLog writes a line for each entry that this node adds to the audit trail.
type auditLog struct {
	logger                *slog.Logger
	definitions, removals *rate.Limiter
	skipped               atomic.Int64
}

func (b *Broker) auditing() catalog.Auditing {
	a := catalog.Auditing{Node: b.options.Name, EventVhost: b.options.EventVhost, CountMessages: b.countMessages, DescribeShovel: describeShovel}
	if !b.options.NoAudit {
		a.Recorded = (&auditLog{
			logger: b.logger, definitions: rate.NewLimiter(routineRate, routineBurst), removals: rate.NewLimiter(routineRate, routineBurst),
		}).write
	}
	if b.events != nil {
		a.Announce = b.events.announceChange
	}
	return a
}

func (b *Broker) countMessages(queues []*catalog.Queue) map[*catalog.Queue]int {
	counts, now := make(map[*catalog.Queue]int, len(queues)), time.Now()
	for _, q := range queues {
		if state, found := b.InspectSince(q, now); found && !state.Away {
			counts[q] = state.Length()
		}
	}
	return counts
}

// describeShovel says where messages would be taken from and to, but of an address only the host and the vhost.
func describeShovel(value string) (details []any) {
	shovel, _ := definitions.ParseShovel(value) // it was checked before it came to the catalog
	for _, end := range shovel.Ends() {
		fields := end.Fields()
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			details = append(details, name, fields[name])
		}
		var places []string
		for _, uri := range end.URIs {
			places = append(places, uri.Address+"/"+url.PathEscape(uri.Vhost))
		}
		details = append(details, end.Prefix+"at", places)
	}
	return details
}

// isRoutineRemoval picks those that an application may make all day.
func isRoutineRemoval(e audit.Entry) bool {
	return e.Kind == audit.Messages && (e.Protocol == audit.AMQP || e.Repeats > 0)
}

func (l *auditLog) write(e audit.Entry) {
	switch {
	case e.Repeats > 0 && e.Kind == audit.Logins: // each has a line from its protocol
		return
	case e.Kind == audit.Definitions && !l.definitions.Allow(), isRoutineRemoval(e) && !l.removals.Allow():
		l.skipped.Add(1)
		return
	}
	fields := []slog.Attr{slog.String("action", e.Action)}
	for _, f := range [][2]string{{"vhost", e.Vhost}, {"name", e.Name}, {"user", e.User}, {"protocol", e.Protocol}, {"peer", e.Address}} {
		if f[1] != "" {
			fields = append(fields, slog.String(f[0], f[1]))
		}
	}
	if e.Messages != nil {
		fields = append(fields, slog.Int("messages", *e.Messages))
	}
	if e.Unfinished {
		fields = append(fields, slog.Bool("unfinished", true))
	}
	if details, _ := e.Details.MarshalJSON(); len(e.Details) > 0 { // every table has a form in JSON
		fields = append(fields, slog.String("details", string(details)))
	}
	if skipped := l.skipped.Swap(0); skipped > 0 {
		fields = append(fields, slog.Int64("earlier_not_logged", skipped))
	}
	l.logger.LogAttrs(context.Background(), slog.LevelInfo, "audit", fields...)
}
