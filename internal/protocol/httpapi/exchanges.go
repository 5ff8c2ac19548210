package httpapi

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type exchange struct {
	catalog.Exchange
	meter
}

func (x *exchange) describe(info *apitypes.ExchangeInfo, want wanted) any {
	info.ExchangeDefinition = apitypes.ExchangeDefinition{
		Name: x.Name, Vhost: x.Vhost, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal, Policy: x.EffectivePolicy.Policy,
	}
	if want.has(&info.Arguments) {
		info.Arguments = apitypes.TableOf(x.Arguments)
	}
	if x.request.noStats {
		return &info.ExchangeDefinition
	}
	if x.Delayed != nil && want.has(&info.Delayed) {
		if state, _ := x.request.broker.InspectNow(x.Delayed); !state.Away {
			info.Delayed = new(state.Held + state.Ready + state.Unacked)
		}
	}
	fillMessageStats(&x.meter, &info.Stats, want, (*meter).fillExchangeStats)
	return info
}

func (r *request) describeExchanges(found ...catalog.Exchange) items {
	var flows map[inspect.ExchangeName]inspect.Flow
	if !r.noStats && found != nil {
		flows = r.server.traffic.Sum(r.broker, inspect.ByExchange).Exchanges
	}
	exchanges := make([]*exchange, len(found))
	for i, x := range found {
		exchanges[i] = &exchange{x, r.meterOf(x.Traffic, exchangeReading(flows, &x))}
	}
	return describeEach(exchanges, (*exchange).describe)
}

func listExchanges(r *request) (any, error) {
	var found []catalog.Exchange
	for _, vhost := range r.vhosts() {
		found = append(found, r.catalog.ExchangesIn(vhost)...)
	}
	return r.list(r.describeExchanges(slices.DeleteFunc(found, func(x catalog.Exchange) bool { return !r.matchesPolicyFilter(x.EffectivePolicy) })...))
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
	return r.showFirst(r.describeExchanges(x))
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
