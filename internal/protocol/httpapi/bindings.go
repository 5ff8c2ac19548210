package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type binding = catalog.In[catalog.Binding]

func describeBinding(b binding, info *apitypes.BindingInfo, want wanted) any {
	*info = apitypes.BindingInfo{
		Source: b.Spec.Source, Vhost: b.Vhost, Destination: b.Spec.Destination, DestinationType: definitions.DestinationType(b.Spec), Key: b.Spec.Key,
	}
	if want.has(&info.Arguments, &info.PropertiesKey) {
		info.Arguments, info.PropertiesKey = apitypes.TableOf(b.Spec.Arguments), propertiesKey(b.Spec)
	}
	return info
}

// propertiesKey distinguishes a binding from the others between the same source and destination.
func propertiesKey(b catalog.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Arguments) > 0 {
		digest := sha256.Sum256([]byte(b.Arguments.Canonical()))
		return key + "~" + base64.RawURLEncoding.EncodeToString(digest[:9])
	}
	return cmp.Or(key, "~")
}

func appendBindings(all []binding, vhost string, more []catalog.Binding) []binding {
	all = slices.Grow(all, len(more))
	for _, b := range more {
		all = append(all, binding{Vhost: vhost, Spec: b})
	}
	return all
}

func describeBindings(vhost string, found []catalog.Binding) items {
	return describeEach(appendBindings(nil, vhost, found), describeBinding)
}

// defaultBindings returns the queues' bindings from the default exchange, which the catalog does not store.
func defaultBindings(queues ...*catalog.Queue) (bindings []catalog.Binding) {
	for _, q := range queues {
		if q != nil {
			bindings = append(bindings, catalog.Binding{Destination: q.Name, Key: q.Name})
		}
	}
	return bindings
}

func listBindings(r *request) (any, error) {
	var all []binding
	for _, vhost := range r.vhosts() {
		all = appendBindings(all, vhost, append(defaultBindings(r.catalog.QueuesIn(vhost)...), r.catalog.BindingsIn(vhost)...))
	}
	return r.list(describeEach(all, describeBinding))
}

func listBindingsFrom(r *request) (any, error) {
	if source := r.exchangeName("exchange"); source != "" {
		return r.list(describeBindings(r.vhost(), r.catalog.BindingsFrom(r.vhost(), source)))
	}
	return r.list(describeBindings(r.vhost(), defaultBindings(r.catalog.QueuesIn(r.vhost())...)))
}

// bindingInPath returns the source and the destination that the path names. The destination is a {queue} or an {exchange}.
func (r *request) bindingInPath() catalog.Binding {
	if r.hasWildcard("queue") {
		return catalog.Binding{Source: r.exchangeName("source"), Destination: r.PathValue("queue")}
	}
	return catalog.Binding{Source: r.exchangeName("source"), Destination: r.exchangeName("exchange"), ToExchange: true}
}

// bindings returns those to the path's destination that match its {source} and {properties}, if it has them.
func (r *request) bindings() []catalog.Binding {
	ends := r.bindingInPath()
	found := r.catalog.BindingsTo(r.vhost(), ends.Destination, ends.ToExchange)
	if !ends.ToExchange {
		found = append(defaultBindings(r.queue()), found...)
	}
	found = slices.DeleteFunc(found, func(b catalog.Binding) bool { return r.hasWildcard("source") && b.Source != ends.Source })
	if !r.hasWildcard("properties") {
		return found
	}
	return slices.DeleteFunc(found, func(b catalog.Binding) bool { return propertiesKey(b) != r.PathValue("properties") })
}

func listBindingsTo(r *request) (any, error) {
	return r.list(describeBindings(r.vhost(), r.bindings()))
}

func showBinding(r *request) (any, error) {
	return r.showFirst(describeBindings(r.vhost(), r.bindings()))
}

func addBinding(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	ends := r.bindingInPath()
	b := body.Binding(ends.Source, ends.Destination, ends.ToExchange)
	if err := body.Err(); err != nil {
		return nil, err
	}
	if err := r.asClient(func(c *broker.Client) error { return c.Bind(b) }); err != nil {
		return nil, err
	}
	r.w.Header().Set("Location", url.QueryEscape(b.Destination)+"/"+url.QueryEscape(propertiesKey(b)))
	return status(http.StatusCreated), nil
}

func deleteBinding(r *request) (any, error) {
	found := r.bindings()
	if len(found) == 0 {
		return nil, errNotFound
	}
	return noContent, r.asClient(func(c *broker.Client) error { return r.changer().unbind(c, found[0]) })
}
