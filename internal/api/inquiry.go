package api

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/doctor"
	"github.com/usagi-mq/usagi/internal/drops"
	"github.com/usagi-mq/usagi/internal/message"
)

// inquiryRoutes answer "what is wrong?" and "where did my message go?".
var inquiryRoutes = []route{
	{"POST", "/api/usagi/explain/{vhost}/{exchange}", management, explain},
	{"GET", "/api/usagi/drops", management, listDrops},
	{"GET", "/api/usagi/drops/{vhost}", management, listDrops},
	{"GET", "/api/usagi/doctor", management, examine},
	{"GET", "/api/usagi/doctor/{vhost}", management, examine},
	{"GET", "/api/usagi/queues/{vhost}/{queue}/messages", management, peek},
	{"GET", "/api/usagi/exchanges/{vhost}/{exchange}/messages", management, peek},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/replay", management, transfer(broker.Replay)},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/move", management, transfer(broker.Move)},
	{"POST", "/api/usagi/queues/{vhost}/{queue}/delete", management, transfer(broker.Delete)},
	{"POST", "/api/usagi/exchanges/{vhost}/{exchange}/delete", management, transfer(broker.Delete)},
}

func explain(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	key, properties := readEnvelope(body)
	if err := body.Err(); err != nil {
		return nil, err
	}
	return r.catalog.Explain(catalog.Probe{
		Vhost: r.vhost(), Exchange: r.exchangeName("exchange"), Key: key, Headers: message.Headers(properties), Properties: properties,
	})
}

func listDrops(r *request) (any, error) {
	cause, kind, name, named := r.query.Get("cause"), r.query.Get("kind"), r.query.Get("name"), r.query.Has("name")
	offset, offsetErr := r.number("offset", 0, 0, math.MaxInt)
	limit, limitErr := r.number("limit", math.MaxInt, 1, math.MaxInt)
	switch err := cmp.Or(offsetErr, limitErr); {
	case err != nil:
		return nil, err
	case cause != "" && !slices.Contains(drops.Names(), cause):
		return nil, badRequest("cause must be one of %s", strings.Join(drops.Names(), ", "))
	case kind != "" && kind != answer.Queue && kind != answer.Exchange:
		return nil, badRequest("kind must be queue or exchange")
	}
	found := r.broker.Discards(broker.DropFilter{Vhosts: r.vhosts(), Cause: cause, Kind: kind, Name: name, Named: named})
	found = found[min(offset, len(found)):]
	return r.broker.DescribeDrops(found[:min(limit, len(found))]), nil
}

func examine(r *request) (any, error) {
	const day = 24 * 60 * 60
	seconds, err := r.number("patience", 0, 1, day)
	if err != nil {
		return nil, err
	}
	return doctor.Examine(r.broker, doctor.Scope{
		Vhosts: r.vhosts(), Users: r.caller.has(administrator), Shovels: r.caller.seesShovels(), Patience: time.Duration(seconds) * time.Second,
	}), nil
}
