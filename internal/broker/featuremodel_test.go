package broker_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A featureModel follows each message through queues that use every feature. All of them dead-letter
// into a graveyard, so a message can leave only by the client's ack or purge. Each delivery is
// checked against what the client knows, and in the end every message must be accounted for.
type featureModel struct {
	t    *testing.T
	rng  *rand.Rand
	user *user

	messages    []*trackedMessage // by id
	held        []heldMessage
	batched     []*trackedMessage
	unconfirmed []*trackedMessage
	unsynced    []func()
	doubtfulTxs [][]txClaim

	// Each change of a queue's time to live takes a millisecond of its own, and later messages are dated after it. In virtual
	// time several changes come at one instant, so that date can be ahead of the clock.
	governedUntil int64
}

// A belief is how sure the client is of something that a crash may have undone.
type belief uint8

const (
	no belief = iota
	maybe
	yes
)

type trackedMessage struct {
	id         uint64
	queue      string
	size       int
	persistent bool
	headers    fieldtable.Table
	due        time.Time // not before this
	expires    time.Time // not from its queue after this
	refused    bool

	exists   belief
	buried   belief // rejected by the client
	holding  bool
	returns  int // the least that the broker may have counted
	attempts int // the most
	sights   int
}

type heldMessage struct {
	*trackedMessage
	receipt shard.Receipt
	dead    bool
}

// A txClaim is true in the end exactly if an unanswered commit took effect.
type txClaim func() bool

const (
	deliveryLimit = 2
	firstRetry    = 20 * time.Millisecond
	queueTTL      = 60 * time.Millisecond
	maxLength     = 6
	maxBytes      = 3000
)

func args(pairs ...any) (table fieldtable.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		var value fieldtable.Value
		switch v := pair[1].(type) {
		case string:
			value = fieldtable.Text(v)
		case bool:
			value = fieldtable.Bool(v)
		case int:
			value = fieldtable.Int64(int64(v))
		case time.Duration:
			value = fieldtable.Int64(v.Milliseconds())
		}
		table = table.With(pair[0].(string), value)
	}
	return table
}

func dying(pairs ...any) fieldtable.Table {
	return args(append([]any{"x-dead-letter-exchange", "", "x-dead-letter-routing-key", "graveyard"}, pairs...)...)
}

var modelQueues = []catalog.QueueSpec{
	{Name: "graveyard", Arguments: args("x-max-priority", 2)},
	{Name: "narrow-graveyard", Arguments: args("x-max-length", 5, "x-overflow", "reject-publish")},
	{Name: "plain", Arguments: dying()},
	{Name: "brief", Arguments: dying("x-message-ttl", queueTTL, "x-max-priority", 2)},
	{Name: "short", Arguments: dying("x-max-length", maxLength, "x-max-priority", 3)},
	{Name: "light", Arguments: dying("x-max-length-bytes", maxBytes)},
	{Name: "strict", Arguments: dying("x-max-length", 40, "x-overflow", "reject-publish-dlx")},
	{Name: "unique", Arguments: dying("x-message-deduplication", true, "x-cache-ttl", 24*time.Hour, "x-max-length", 60, "x-overflow", "reject-publish")},
	{Name: "retrying", Arguments: dying("x-queue-type", "quorum", "x-delivery-limit", deliveryLimit, "x-delayed-retry-min", firstRetry)},
	{Name: "counting", Arguments: dying("x-delivery-limit", deliveryLimit)},
	{Name: "governed", Arguments: dying("x-max-priority", 2)},
	{Name: "drained"},
	{Name: "patient", Arguments: args("x-dead-letter-exchange", "amq.fanout", "x-dead-letter-strategy", "at-least-once")},
	{Name: "recorded", Arguments: args("x-dead-letter-exchange", "", "x-dead-letter-routing-key", chronicle, "x-max-length", maxLength)},
	{Name: chronicle, Arguments: streamArgs()},
}

// modelPolicies come and go. The drained queue has a graveyard only while it has a policy, so the
// client neither rejects its messages nor lets them expire.
var modelPolicies = map[string][]fieldtable.Table{
	"governed": {
		nil,
		args("message-ttl", queueTTL),
		args("max-length", maxLength, "delayed-retry-min", firstRetry),
		args("max-length-bytes", maxBytes, "overflow", "reject-publish-dlx"),
		args("delivery-limit", deliveryLimit, "delayed-retry-min", 10*firstRetry, "message-ttl", 10*queueTTL),
		args("delivery-limit", 0),
	},
	"drained": {nil, nil, burying("max-length", 0), burying("max-length", maxLength), burying("message-ttl", queueTTL)},
}

// The chronicle is a stream, which takes held messages and dead letters. It is read only at the end.
const chronicle = "chronicle"

var toNarrowGraveyard = catalog.Binding{Source: "amq.fanout", Destination: "narrow-graveyard"}

func newFeatureModel(t *testing.T, rng *rand.Rand) workload { return &featureModel{t: t, rng: rng} }

func (c *featureModel) resume(u *user) error {
	c.user, c.held, c.batched, c.unconfirmed, c.unsynced = u, nil, nil, nil, nil
	for _, s := range c.messages {
		s.holding = false
		if !s.persistent {
			s.exists = no
		}
	}
	err := u.DeclareExchange(catalog.ExchangeSpec{
		Name: "later", Type: "x-delayed-message", Durable: true, Arguments: args("x-delayed-type", "direct"),
	})
	for _, spec := range modelQueues {
		spec.Durable = true
		if err == nil {
			_, _, err = u.DeclareQueue(spec)
		}
		if err == nil {
			err = u.Bind(catalog.Binding{Source: "later", Destination: spec.Name, Key: spec.Name})
		}
	}
	return err
}

func (c *featureModel) step() error {
	source := modelQueues[2+c.rng.IntN(len(modelQueues)-2)].Name
	switch roll := c.rng.IntN(100); {
	case roll < 30:
		c.publish(source, true)
		c.submit()
		return nil
	case roll < 36:
		return c.confirm()
	case roll < 62:
		return c.consume(modelQueues[c.rng.IntN(len(modelQueues)-1)].Name)
	case roll < 76:
		c.settle()
		c.submit()
		return nil
	case roll < 80:
		return c.sync()
	case roll < 84:
		return c.transact()
	case roll < 87:
		return c.republish()
	case roll < 88:
		return []func(catalog.Binding) error{c.user.Bind, c.user.Unbind}[c.rng.IntN(2)](toNarrowGraveyard)
	case roll < 89:
		return c.purge()
	case roll < 92:
		return c.govern([]string{"governed", "drained"}[c.rng.IntN(2)])
	}
	time.Sleep(time.Duration(c.rng.IntN([]int{30, 30, 30, 300}[c.rng.IntN(4)])) * time.Millisecond)
	return c.user.broker.Context().Err()
}

// govern changes a queue's policy a few times in a row, while the last one's work is under way.
func (c *featureModel) govern(queue string) error {
	for range 1 + c.rng.IntN(3) {
		choices := modelPolicies[queue]
		if queue == "governed" {
			c.governedUntil = max(time.Now().UnixMilli(), c.governedUntil) + 1
		}
		if err := c.user.govern(queue, choices[c.rng.IntN(len(choices))]); err != nil && !refusal.Is(err, refusal.NotFound) {
			return err
		}
	}
	return nil
}

func (c *featureModel) publish(queue string, mayBeTransient bool) {
	for range 1 + c.rng.IntN(6) {
		s := &trackedMessage{id: uint64(len(c.messages)), queue: queue, size: 8 + c.rng.IntN([]int{30, 300, 900}[c.rng.IntN(3)]), exists: maybe}
		s.persistent = !mayBeTransient || queue == "retrying" || queue == "unique" || queue == "recorded" || queue == chronicle || c.rng.IntN(5) > 0
		c.messages = append(c.messages, s)
		delay := time.Duration(1+c.rng.IntN([]int{50, 50, 5000, 300_000}[c.rng.IntN(4)])) * time.Millisecond
		exchange := ""
		switch roll := c.rng.IntN(8); {
		case roll < 2:
			s.headers, s.due = args("x-deliver-after", delay), time.Now().Add(delay)
		case roll < 3 && s.persistent && queue != "strict" && queue != "unique" && queue != "plain":
			exchange, s.headers, s.due = "later", args("x-delay", delay), time.Now().Add(delay)
		}
		if queue == "unique" {
			s.headers = s.headers.With("x-deduplication-header", fieldtable.Int64(int64(s.id)))
		}
		c.send(exchange, s)
	}
}

func (c *featureModel) send(exchange string, s *trackedMessage) {
	// Headers, delivery mode, priority and perhaps an expiration.
	raw := []byte{0x18, 0, 1, byte(c.rng.IntN(7))}
	if s.persistent && (s.queue != "unique" || c.rng.IntN(2) == 0) { // one with an id is kept in either mode
		raw[2] = 2
	}
	ttl := time.Duration(-1)
	if s.queue == "brief" {
		ttl = queueTTL
	}
	if s.queue != "plain" && s.queue != "unique" && s.queue != "drained" && c.rng.IntN(5) == 0 {
		ttl = time.Duration(c.rng.IntN(50)) * time.Millisecond
		raw[0] |= 1
		raw = fieldtable.AppendShortstr(raw, fmt.Sprint(ttl.Milliseconds()))
	}
	if ttl >= 0 && s.due.IsZero() && s.queue != chronicle {
		s.expires = time.Now().Add(ttl + time.Millisecond)
		if ahead := time.Until(time.UnixMilli(c.governedUntil)); s.queue == "governed" && ahead > 0 {
			s.expires = s.expires.Add(ahead)
		}
	}
	m := message.Message{Exchange: []byte(exchange), Key: []byte(s.queue), Properties: message.WithHeaders(raw, s.headers), Body: bodyOf(s.id, s.size)}
	var properties message.Properties
	must(c.t, properties.Parse(m.Properties))
	_, err := c.user.Publish(&c.user.batch, &m, &properties, s.id)
	must(c.t, err)
	c.batched = append(c.batched, s)
}

// republish does what a publisher does after a lost confirm. The queue must end up with one copy,
// whether the first arrived or not, and with none if that has been acked.
func (c *featureModel) republish() error {
	for _, s := range c.messages[max(len(c.messages)-300, 0):] {
		if s.queue == "unique" && s.persistent && !s.refused && c.rng.IntN(4) == 0 {
			c.send("", s)
		}
	}
	c.batched = nil
	_, refused := c.user.Submit(&c.user.batch)
	for _, id := range refused {
		if c.messages[id].exists == yes {
			c.t.Fatalf("message %d is in the queue, but its duplicate was refused rather than dropped", id)
		}
	}
	return c.user.Await()
}

func (c *featureModel) submit() {
	_, refused := c.user.Submit(&c.user.batch)
	for _, s := range c.batched {
		s.refused = slices.Contains(refused, s.id)
		switch {
		case s.refused && s.queue == "unique":
			s.exists = no
			continue
		case s.refused:
			s.buried, s.due = yes, time.Time{}
		}
		c.unconfirmed = append(c.unconfirmed, s)
	}
	c.batched = nil
}

func (c *featureModel) confirm() error {
	if err := c.user.flush(); err != nil {
		return err
	}
	for _, s := range c.unconfirmed {
		s.exists = yes
	}
	c.unconfirmed = nil
	return nil
}

func (c *featureModel) sync() error {
	if err := c.user.Sync(); err != nil {
		return err
	}
	c.believe()
	return nil
}

func (c *featureModel) believe() {
	for _, f := range c.unsynced {
		f()
	}
	c.unsynced = nil
}

func (c *featureModel) consume(queue string) error {
	if err := c.confirm(); err != nil {
		return err
	}
	for range c.rng.IntN(12) {
		d, found, err := c.user.get(queue, false)
		if !found {
			return err
		}
		c.see(queue, d)
	}
	_, counts, err := c.user.DeclareQueue(catalog.QueueSpec{Name: queue, Passive: true})
	if queue == "short" && counts.Ready > maxLength || queue == "light" && counts.Held == 0 && counts.Bytes > maxBytes {
		c.t.Fatalf("%s is over its limit: %+v", queue, counts)
	}
	return err
}

func (c *featureModel) see(queue string, d delivery) {
	s, now := c.messages[d.id], time.Now()
	dead := queue != s.queue
	var fault string
	switch {
	case !d.intact:
		fault = "was altered"
	case s.exists == no:
		fault = "was acked, purged, refused, transient or a duplicate, yet it came"
	case s.holding:
		fault = "is in two places"
	case now.Before(s.due):
		fault = fmt.Sprint("came early by ", s.due.Sub(now))
	case dead:
	case s.buried == yes:
		fault = "was rejected, and came back"
	case !s.expires.IsZero() && now.After(s.expires):
		fault = "had expired"
	case queue != "retrying" && queue != "counting":
	case d.earlier < s.returns || d.earlier > min(s.attempts, deliveryLimit):
		fault = fmt.Sprintf("has a delivery count of %d, want %d to %d", d.earlier, s.returns, s.attempts)
	default:
		s.returns, s.attempts = min(s.returns, d.earlier), d.earlier
	}
	if fault != "" {
		c.t.Fatalf("message %d of %s, in %s, %s", s.id, s.queue, queue, fault)
	}
	s.exists, s.holding, s.buried = yes, true, no
	if dead {
		s.buried = yes
	}
	s.sights++
	c.held = append(c.held, heldMessage{s, d.receipt, dead})
}

// settle adds the ends of most deliveries to the batch. It returns what would show that the acks
// and rejections took effect.
func (c *featureModel) settle() (claims []txClaim) {
	c.held = slices.DeleteFunc(c.held, func(h heldMessage) bool {
		s, sights := h.trackedMessage, h.sights
		outcome := []shard.Outcome{shard.Acked, shard.Acked, shard.Rejected, shard.Returned, shard.Failed}[c.rng.IntN(5)]
		if c.rng.IntN(5) == 0 || (h.dead || s.queue == "drained") && outcome == shard.Rejected {
			return false
		}
		c.user.Settle(&c.user.batch, h.receipt, outcome)
		s.holding = false
		switch {
		case outcome == shard.Acked:
			s.exists, s.holding = maybe, true // nobody may see it again in this life
			c.unsynced = append(c.unsynced, func() { s.exists = no })
			if s.persistent {
				claims = append(claims, func() bool { return s.sights == sights })
			}
		case outcome == shard.Rejected:
			c.unsynced = append(c.unsynced, func() { s.buried = yes })
			s.buried = maybe
		case !h.dead:
			s.attempts++
			attempts, due := s.attempts, time.Now().Add(time.Duration(s.attempts)*firstRetry)
			c.unsynced = append(c.unsynced, func() {
				s.returns = attempts
				if s.queue == "retrying" && attempts <= deliveryLimit && s.sights == sights {
					s.due = due
				}
			})
		}
		return true
	})
	return claims
}

func (c *featureModel) transact() error {
	if err := c.confirm(); err != nil {
		return err
	}
	claims := c.settle()
	c.publish("plain", false)
	c.publish("short", false)
	added := c.batched
	for _, s := range added {
		claims = append(claims, func() bool { return s.sights > 0 })
	}
	c.batched = nil
	if _, err := c.user.Commit(&c.user.batch); err != nil {
		c.doubtfulTxs = append(c.doubtfulTxs, claims)
		return err
	}
	for _, s := range added {
		s.exists = yes
	}
	c.believe()
	return nil
}

func (c *featureModel) purge() error {
	if len(c.doubtfulTxs) > 0 {
		return nil // it would hide their outcome
	}
	if err := c.confirm(); err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return err
	}
	_, err := c.user.Purge("plain")
	for _, s := range c.messages {
		if s.queue == "plain" && s.exists != no && !s.holding && s.buried != yes {
			s.exists = maybe
			if err == nil && s.buried == no {
				s.exists = no
			}
		}
	}
	return err
}

// inspect, after the last cut, waits for all that is held, empties every queue and takes the count.
func (c *featureModel) inspect(witness *rig, last bool) {
	if !last {
		return
	}
	must(c.t, c.resume(witness.user))
	must(c.t, witness.Bind(toNarrowGraveyard))
	for remaining, deadline := 1, time.Now().Add(time.Hour); remaining > 0; time.Sleep(2 * time.Second) {
		remaining = 0
		for _, spec := range modelQueues[:len(modelQueues)-1] {
			for d, found, err := witness.get(spec.Name, true); found; d, found, err = witness.get(spec.Name, true) {
				must(c.t, err)
				c.see(spec.Name, d)
				remaining++
			}
			synctest.Wait()
			_, counts, err := witness.DeclareQueue(catalog.QueueSpec{Name: spec.Name, Passive: true})
			must(c.t, err)
			if counts.Ready+counts.Held == 0 && counts.Bytes != 0 || time.Now().After(deadline) {
				c.t.Fatalf("%s is left with %+v", spec.Name, counts)
			}
			remaining += counts.Ready + counts.Held
		}
		if slices.ContainsFunc(c.messages, func(s *trackedMessage) bool { return time.Since(s.due) < 3*time.Second }) {
			remaining++
		}
	}
	recorded, err := witness.read(chronicle, oldest, math.MaxInt)
	must(c.t, err)
	for _, d := range recorded {
		c.see(chronicle, d)
	}
	for _, s := range c.messages {
		if s.exists == yes && !s.holding {
			c.t.Fatalf("message %d of %s was lost: %+v", s.id, s.queue, s)
		}
	}
	for _, claims := range c.doubtfulTxs {
		if slices.ContainsFunc(claims, func(claim txClaim) bool { return claim() != claims[0]() }) {
			c.t.Fatal("a transaction took effect in part")
		}
	}
}
