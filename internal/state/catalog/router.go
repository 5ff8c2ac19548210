package catalog

import (
	"bytes"
	"sync"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// Router finds the queues for one publisher's messages. One goroutine uses it at a time, which need
// not be the one that uses its Access. Once its buffers have grown it allocates nothing.
type Router struct {
	checker       permissionChecker
	stripe        *sync.RWMutex
	internalVhost string // the vhost's name if the router is the broker's own, and else empty

	// The exchange last published to, cached for as long as the catalog has this version.
	version uint64
	name    []byte
	entry   *exchange // nil for the default exchange
	topics  *topicChecker

	// What has been routed through that exchange since the last Count.
	traffic *ExchangeTraffic
	in, out uint64

	// The last result, and what it depended on.
	queues, histories []*Queue
	key               []byte
	readsKey          bool
	reusable          bool // neither properties nor chance played a part
	// readsProperties says that some exchange on the way matches by properties.
	readsProperties bool

	keys          [][]byte         // the message's own, then those of CC and BCC
	soleKey       [1][]byte        // replaces keys at an exchange that hashes
	recordKey     fieldtable.Value // a Kafka record's key, if a header has one, which a topic hashes in place of the routing key
	partition     int64            // one more than the partition that a message for a topic asks for, or else zero
	exchanges     []*exchange      // reached, but not yet matched
	found         []destination
	seenQueues    routing.Set
	seenExchanges routing.Set
	scratch       routing.Scratch[destination]

	// onMatch, if set, is called for each exchange that a message is matched at, with the keys used. The default exchange is
	// nil.
	onMatch func(x *exchange, keys [][]byte)
}

// NewRouter returns a router that publishes as this client.
func (a *Access) NewRouter() *Router {
	return &Router{
		checker: permissionChecker{catalog: a.catalog, who: a.who, vhost: a.vhost},
		stripe:  a.catalog.lock.pick(), scratch: routing.Scratch[destination]{Nearness: a.catalog.nearness()},
	}
}

// RouterFor returns a router for the messages that the broker itself moves in q's vhost. It needs no
// permission, and may publish to an internal exchange. It follows the vhost's name: while there is
// no such vhost every exchange is missing, and if one is added again it routes there.
func (c *Catalog) RouterFor(q *Queue) *Router { return c.InternalRouter(q.Vhost) }

// InternalRouter is RouterFor by the name of the vhost.
func (c *Catalog) InternalRouter(vhost string) *Router {
	return &Router{
		checker: permissionChecker{catalog: c}, internalVhost: vhost,
		stripe: c.lock.pick(), scratch: routing.Scratch[destination]{Nearness: c.nearness()},
	}
}

// Route returns each queue that a message goes to, once. properties are the message's, as on the
// wire. The result is read-only, and valid until the next call.
func (r *Router) Route(exchange, key []byte, headers fieldtable.Table, properties []byte) ([]*Queue, error) {
	// Loaded before the state is read, the version can only make a result seem older than it is.
	version := r.checker.catalog.version.Load()
	if version != r.version || !bytes.Equal(exchange, r.name) {
		if err := r.enter(exchange); err != nil {
			return nil, err
		}
		r.version, r.name, r.reusable = version, append(r.name[:0], exchange...), false
	}

	repeats := r.reusable && (!r.readsKey || bytes.Equal(key, r.key))
	if repeats && len(headers) == 0 {
		return r.result(), nil
	}
	r.keys = append(r.keys[:0], key)
	if err := r.addCopies(headers); err != nil {
		return nil, err
	}
	if repeats && r.hasOneKey() {
		return r.result(), nil
	}
	if err := r.checkTopics(); err != nil {
		return nil, err
	}
	if !r.walk(headers, properties) {
		return r.Route(exchange, key, headers, properties)
	}
	return r.result(), nil
}

// ReadProperties says whether the last message that was routed met an exchange that matches by headers or other properties.
func (r *Router) ReadProperties() bool { return r.readsProperties }

func (r *Router) hasOneKey() bool { return len(r.keys) == 1 && r.recordKey.Type == 0 && !r.Pinned() }

// Pinned says that the last message that was routed chose its partition, by the header [message.KafkaPartition].
func (r *Router) Pinned() bool { return r.partition > 0 }

func (r *Router) result() []*Queue {
	r.in++
	r.out += uint64(len(r.queues))
	return r.queues
}

// Count adds what has been routed to the exchange's shared counters, which is too costly to do for each message.
func (r *Router) Count() {
	if r.in > 0 {
		r.traffic.In.Add(r.in)
		r.traffic.Out.Add(r.out)
		r.checker.catalog.activity.Routed.Add(r.out)
		r.in, r.out = 0, 0
	}
}

// checkTopics checks the topic permissions. A cached result needs no new check, since at a topic exchange it is only reused
// for the same key.
func (r *Router) checkTopics() error {
	if r.topics == nil {
		return nil
	}
	for _, key := range r.keys {
		if err := r.checker.checkTopic(r.topics, write, key); err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) setEntry(x *exchange) {
	r.Count()
	r.entry, r.traffic = x, &r.checker.vhost.traffic
	if x != nil {
		r.traffic = x.traffic
	}
}

// walk works out a new result. It gives up if the exchange has been deleted since enter found it,
// as a message must not be taken for unroutable when it is the exchange that is missing.
func (r *Router) walk(headers fieldtable.Table, properties []byte) bool {
	r.stripe.RLock()
	defer r.stripe.RUnlock()
	if r.checker.catalog.version.Load() != r.version && r.entry != nil && r.checker.vhost.exchanges[r.entry.Name] != r.entry {
		return false
	}
	r.queues, r.key, r.reusable = r.queues[:0], append(r.key[:0], r.keys[0]...), r.hasOneKey()
	r.histories, r.readsProperties = r.histories[:0], false
	r.seenQueues.Reset()
	if r.entry == nil {
		r.routeByName()
	} else {
		r.routeByBindings(headers, properties)
	}
	return true
}

// enter finds an exchange, and checks that the client may publish to it.
func (r *Router) enter(name []byte) error {
	if r.internalVhost != "" {
		return r.enterAsBroker(name)
	}
	v := r.checker.vhost
	if !r.checker.knowsWritable(name) {
		if err := r.checker.check(write, v.exchangeNamed(string(name))); err != nil {
			return err
		}
	}
	var x *exchange
	if len(name) > 0 {
		r.stripe.RLock()
		x = v.exchanges[string(name)]
		r.stripe.RUnlock()
		if x == nil {
			return v.exchangeNamed(string(name)).notFound()
		}
		if x.Internal {
			return refusal.New(refusal.Denied, "cannot publish to internal %s", v.exchangeNamed(x.Name))
		}
	}
	r.setEntry(x)
	r.topics = r.checker.topicChecker(x)
	return nil
}

func (r *Router) enterAsBroker(name []byte) error {
	r.stripe.RLock()
	defer r.stripe.RUnlock()
	if v := r.checker.catalog.state.vhosts[r.internalVhost]; v != nil {
		if x := v.exchanges[string(name)]; x != nil || len(name) == 0 {
			r.checker.vhost = v
			r.setEntry(x)
			return nil
		}
	}
	return resource{"exchange", r.internalVhost, string(name)}.notFound()
}

// addCopies adds the routing keys in the CC and BCC headers, skipping items that are not text. It also notes a Kafka record's
// key and partition.
func (r *Router) addCopies(headers fieldtable.Table) error {
	r.recordKey.Type, r.partition = 0, 0
	for name, value := range headers.All() {
		if string(name) == message.KafkaKey {
			r.recordKey = value
		}
		if string(name) == message.KafkaPartition && r.entry != nil && r.entry.Type == routing.Partitioned {
			if n, isNumber := value.Int(); isNumber && n >= 0 {
				r.partition = min(n, routing.MaxPartitions) + 1
			}
		}
		if string(name) != "CC" && string(name) != "BCC" {
			continue
		}
		if value.Type != fieldtable.TypeArray {
			return refusal.New(refusal.Precondition,
				`invalid message: {unacceptable_type_in_header,"%s",%s}`, string(name), value.TypeName())
		}
		for item := range value.Items() {
			if key, ok := item.Text(); ok {
				r.keys = append(r.keys, key)
			}
		}
	}
	return nil
}

// routeByName routes as the default exchange does.
func (r *Router) routeByName() {
	r.readsKey = true
	if r.onMatch != nil {
		r.onMatch(nil, r.keys)
	}
	for _, key := range r.keys {
		if q := r.checker.vhost.queues[string(key)]; q != nil {
			r.reach(destination{queue: q})
		}
	}
}

// routeByBindings visits each exchange that the message reaches, once. An exchange turns to its
// alternate when none of its own bindings match, whatever becomes of the message elsewhere.
func (r *Router) routeByBindings(headers fieldtable.Table, properties []byte) {
	r.readsKey = false
	r.seenExchanges.Reset()
	r.reach(destination{exchange: r.entry})
	for len(r.exchanges) > 0 {
		last := len(r.exchanges) - 1
		x := r.exchanges[last]
		r.exchanges = r.exchanges[:last]
		if !r.match(x, headers, properties) && x.alternate != "" {
			if alternate := r.checker.vhost.exchanges[x.alternate]; alternate != nil {
				r.reach(destination{exchange: alternate})
			} else if x.alternate == DefaultExchangeAlias {
				r.routeByName()
			}
		}
	}
}

func (r *Router) match(x *exchange, headers fieldtable.Table, properties []byte) (matched bool) {
	if x.hidden != nil {
		r.reusable = false
		switch {
		case x.hidden.Delays && Delay(headers) > 0:
			r.reach(destination{queue: x.hidden})
			return true
		case x.hidden.IsHistory() && routing.EntersHistory(headers):
			r.histories = append(r.histories, x.hidden)
		}
	}
	if r.Pinned() && x == r.entry {
		matched = r.partition <= int64(len(x.partitions)) && x.partitions[r.partition-1] != nil
		if matched {
			r.reach(destination{queue: x.partitions[r.partition-1]})
		}
		return matched
	}
	if x.kind.Random {
		r.reusable = false
	}
	keys := r.keys[:1]
	if x.kind.ReadsKey {
		keys, r.readsKey = r.keys, true
	}
	if x.kind.ReadsProperties {
		r.reusable, r.readsProperties = false, true
	}
	if x.kind.SoleKey != nil {
		r.soleKey[0] = x.kind.SoleKey(keys[0], headers, properties, &r.scratch)
		if r.recordKey.Type != 0 && x.kind.Name == routing.Partitioned {
			r.soleKey[0] = r.recordKey.Data
		}
		keys = r.soleKey[:]
	}
	if r.onMatch != nil {
		r.onMatch(x, keys)
	}
	for _, key := range keys {
		r.found = x.matcher.Match(r.found[:0], key, headers, &r.scratch)
		matched = matched || len(r.found) > 0
		for _, d := range r.found {
			r.reach(d)
		}
	}
	return matched
}

func (r *Router) reach(d destination) {
	if d.queue != nil {
		if r.seenQueues.Add(d.queue.ID) {
			r.queues = append(r.queues, d.queue)
		}
	} else if r.seenExchanges.Add(d.exchange.id) {
		r.exchanges = append(r.exchanges, d.exchange)
	}
}
