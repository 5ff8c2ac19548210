package httpapi

import (
	"cmp"
	"encoding/json"
	"math"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
)

const (
	defaultPeek, maxPeek = 50, 1000
	defaultTruncate      = 16 << 10
)

func peek(r *request) (any, error) {
	limit, limitErr := r.number("limit", defaultPeek, 1, maxPeek)
	truncate, truncateErr := r.number("truncate", defaultTruncate, 0, math.MaxInt)
	offset, offsetErr := r.number("offset", -1, 0, math.MaxInt)
	if err := cmp.Or(limitErr, truncateErr, offsetErr); err != nil {
		return nil, err
	}
	g := inspect.PeekQuery{
		State: r.query.Get("state"), Grep: r.query.Get("grep"), ID: r.query.Get("id"),
		After: r.query.Get("after"), Until: r.query.Get("until"), Limit: limit, Truncate: truncate,
	}
	if offset >= 0 {
		g.Offset = new(uint64(offset))
	}
	if g.ID != "" {
		limit = 1
	}
	q, name, look := r.queue(), r.PathValue("queue"), inspect.Peek
	if r.hasWildcard("exchange") {
		x, _ := r.exchange()
		q, name, look = x.Delayed, r.exchangeName("exchange"), inspect.PeekDelayed
	}
	if err := r.reserveForMessages(q, int64(limit), int64(truncate)); err != nil {
		return nil, err
	}
	var text encoded // which may be much larger than the page
	err := r.asClient(func(c *broker.Client) error {
		page, err := look(c, name, g)
		if err == nil {
			text, err = json.Marshal(page)
		}
		return err
	})
	r.resizeReservation(len(text))
	return text, err
}
