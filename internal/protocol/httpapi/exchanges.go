package httpapi

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type exchange struct {
	catalog.Exchange
	meter
}

var (
	exchangeDefinition = shape[*exchange]{
		{"name", func(x *exchange) any { return x.Name }},
		{"vhost", func(x *exchange) any { return x.Vhost }},
		{"type", func(x *exchange) any { return x.Type }},
		{"durable", func(x *exchange) any { return x.Durable }},
		{"auto_delete", func(x *exchange) any { return x.AutoDelete }},
		{"internal", func(x *exchange) any { return x.Internal }},
		{"arguments", func(x *exchange) any { return x.Arguments }},
		{"policy", func(x *exchange) any { return unlessEmpty(x.EffectivePolicy.Policy) }},
	}
	exchangeWithStats = slices.Concat(exchangeDefinition, shape[*exchange]{
		{"messages_delayed", (*exchange).delayed},
		messageStats[*exchange](exchangeTraffic),
	})
)

func (x *exchange) delayed() any {
	if x.Delayed == nil {
		return nil
	}
	state, _ := x.request.broker.InspectNow(x.Delayed)
	if state.Away {
		return nil
	}
	return state.Held + state.Ready + state.Unacked
}

func (r *request) describeExchange(x catalog.Exchange) view {
	if r.flows == nil && !r.flag("disable_stats") {
		r.flows = r.broker.Traffic(broker.ByExchange).Exchanges
	}
	return withStats(r, exchangeDefinition, exchangeWithStats).of(&exchange{x, r.meterOf(x.Traffic, exchangeReading(r.flows, &x))})
}

func listExchanges(r *request) (any, error) {
	var items []view
	for _, vhost := range r.vhosts() {
		for _, x := range r.catalog.ExchangesIn(vhost) {
			if r.asksFor(x.EffectivePolicy) {
				items = append(items, r.describeExchange(x))
			}
		}
	}
	return r.list(items)
}

// exchangeName reads a path value in which amq.default stands for the exchange with no name.
func (r *request) exchangeName(wildcard string) string {
	if name := r.PathValue(wildcard); name != catalog.DefaultExchangeAlias {
		return name
	}
	return ""
}

func (r *request) exchange() (catalog.Exchange, bool) {
	return r.catalog.Exchange(r.vhost(), r.exchangeName("exchange"))
}

func showExchange(r *request) (any, error) {
	x, found := r.exchange()
	if !found {
		return nil, errNotFound
	}
	return r.show(r.describeExchange(x))
}

func putExchange(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	spec := body.Exchange(r.exchangeName("exchange"), false)
	if err := body.Err(); err != nil {
		return nil, err
	}
	_, existed := r.exchange()
	return afterPut(existed), r.asClient(func(c *broker.Client) error { return c.DeclareExchange(spec) })
}

func deleteExchange(r *request) (any, error) {
	x, found := r.exchange()
	if !found {
		return nil, errNotFound
	}
	return noContent, r.asClient(func(c *broker.Client) error { return r.changer().deleteExchange(c, x.Name) })
}
