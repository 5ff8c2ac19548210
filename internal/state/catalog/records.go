package catalog

import (
	"math"
	"reflect"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A change is one step in the state, and a record if it is durable. These are the kinds and their
// payloads. A number (#) is a varint, a flag (?) is 0 or 1, and any other field is bytes behind
// their length. Arguments are an AMQP field table as it is on the wire.
//
//	 1 markSeeded
//	 2 reserveQueueIDs   last#
//	 3 addVhost          name
//	 4 deleteVhost       name
//	 5 putUser           name, algorithm, hash, count#, that many tags
//	 6 deleteUser        name
//	 7 setPermissions    vhost, user, configure, write, read
//	 8 clearPermissions  vhost, user
//	 9 addExchange       vhost, name, type, auto-delete?, internal?, arguments;
//	                     then, if the type is x-delayed-message or x-recent-history, its hidden queue's id#, shard#
//	10 deleteExchange    vhost, name
//	11 addQueue          vhost, name, id#, shard#, auto-delete?, arguments
//	12 deleteQueue       vhost, name
//	13 addBinding        vhost, source, destination, to-exchange?, key, arguments
//	14 deleteBinding     vhost, source, destination, to-exchange?, key, arguments
//	15 describeVhost     name, description, count#, that many tags, queue type, protected?
//	16 limitVhost        name, count#, that many of: name, value# in two's complement
//	17 limitUser         the same
//	18 setTopicPermissions    vhost, user, exchange, write, read
//	19 clearTopicPermissions  vhost, user, count#, that many exchanges; none means all
//	20 putPolicy         vhost, name, operator?, pattern, apply-to, priority# likewise, definition
//	21 deletePolicy      vhost, name, operator?
//	22 putParameter      name, value in JSON
//	23 deleteParameter   name
//	32 setPastTTLs       vhost, queue, id#, count#, that many of: until#, time to live# in two's complement
//	33 putPolicy         of one that has a reach: as 20, then count#, that many types that it passes over,
//	                     count#, that many keys that classic queues ignore, tie order#
//	34 addAuditEntry     kind#, actor#, action#, the entry as in package audit, token#, replaces?, the kind that it replaces#
//	35 putAuditTrail     last id#; then for each of five kinds: dropped#, their last id#, their last time#, count#, that
//	                     many of: id#, token#, actor#, action#, entry. Only in a snapshot
//	36 placeQueue        of one that has moved: as 25, then moves#
//	37 putScramKeys      user, the keys as in scram.go. A putUser takes them away
//	38 enableScram       the key of the decoys
//	40 setConfigs        vhost, stream, id#, all of its configs as a field table
//
// Only a cluster has these:
//
//	24 putLayout         the cluster's own description of its nodes and shards
//	25 placeQueue        vhost, name, id#, shard#, the shard that it is going to# or 0, relocation#
//	26 addQueue          of a non-durable one: as 11, then its node's boot#, its owner's token# or 0
//	27 addExchange       of a non-durable one: as 9
//	28 stamp             revision#, a random number#; before each plan's changes in an entry, and last in a snapshot
//
// A lone node has these too:
//
//	29 putShovel         vhost, name, value in JSON, count#, that many sources, the definer's name, exists?, loopback?,
//	                     lineage#, edition#, restarts#, node#; then its progress, as in 31
//	30 deleteShovel      vhost, name
//	31 advanceShovel     vhost, name, offset#, since#, stream#, left#, placed?, alone?, counted?
//	39 advancePartitions vhost, shovel, partitions#, count#, that many of: partition#, its progress as in 31
//
// A deletion takes with it whatever cannot exist without its subject: a vhost's contents, a user's
// permissions, the bindings of a queue or an exchange. Auto-deletions have records of their own.
//
// This format is on disk. A kind never changes its number or its fields; add a new kind instead.
type change interface {
	fields(*codec)
	apply(*state)
}

// kinds makes an empty change for each number, to be read into.
var kinds = [...]func() change{
	1:  func() change { return new(markSeeded) },
	2:  func() change { return new(reserveQueueIDs) },
	3:  func() change { return new(addVhost) },
	4:  func() change { return new(deleteVhost) },
	5:  func() change { return new(putUser) },
	6:  func() change { return new(deleteUser) },
	7:  func() change { return new(setPermissions) },
	8:  func() change { return new(clearPermissions) },
	9:  func() change { return &addExchange{ExchangeSpec: ExchangeSpec{Durable: true}} },
	10: func() change { return new(deleteExchange) },
	11: func() change { return &addQueue{&Queue{Durable: true}} },
	12: func() change { return new(deleteQueue) },
	13: func() change { return new(addBinding) },
	14: func() change { return new(deleteBinding) },
	15: func() change { return new(describeVhost) },
	16: func() change { return new(limitVhost) },
	17: func() change { return new(limitUser) },
	18: func() change { return new(setTopicPermissions) },
	19: func() change { return new(clearTopicPermissions) },
	20: func() change { return new(putPolicy) },
	21: func() change { return new(deletePolicy) },
	22: func() change { return new(putParameter) },
	23: func() change { return new(deleteParameter) },
	24: func() change { return new(putLayout) },
	25: func() change { return new(placeQueue) },
	26: func() change { return &addQueue{new(Queue)} },
	27: func() change { return new(addExchange) },
	28: func() change { return new(stamp) },
	29: func() change { return new(putShovel) },
	30: func() change { return new(deleteShovel) },
	31: func() change { return new(advanceShovel) },
	32: func() change { return new(setPastTTLs) },
	33: func() change { return &putPolicy{policy: Policy{Reach: new(Reach)}} },
	34: func() change { return new(addAuditEntry) },
	35: func() change { return new(putAuditTrail) },
	36: func() change { return &placeQueue{Placement: Placement{Moves: 1}} },
	37: func() change { return new(putScramKeys) },
	38: func() change { return new(enableScram) },
	39: func() change { return new(advancePartitions) },
	40: func() change { return new(setConfigs) },
}

type (
	markSeeded      struct{}
	reserveQueueIDs struct{ last uint64 }
	addVhost        struct{ name string }
	deleteVhost     struct{ name string }
	putUser         struct{ user }
	deleteUser      struct{ name string }
	putScramKeys    struct{ name, keys string }
	enableScram     struct{ decoyKey string }
	setPermissions  struct {
		vhost, user string
		permissions Permissions
	}
	clearPermissions struct{ vhost, user string }
	addExchange      struct {
		vhost string
		ExchangeSpec
		hidden    *Queue          // if its type delays messages
		effective EffectivePolicy // not stored
	}
	deleteExchange struct{ vhost, name string }
	addQueue       struct{ queue *Queue }
	deleteQueue    struct{ vhost, name string }
	addBinding     struct {
		vhost string
		Binding
	}
	deleteBinding addBinding
	describeVhost struct {
		name string
		VhostMetadata
	}
	limitVhost            LimitsOf
	limitUser             LimitsOf
	setTopicPermissions   struct{ TopicGrant }
	clearTopicPermissions struct {
		vhost, user string
		exchanges   []string
	}
	putPolicy struct {
		policy   Policy
		compiled *policy // not stored
	}
	setPastTTLs struct {
		vhost, name string
		id          uint64
		past        backlog.PastTTLs
	}
	deletePolicy struct {
		vhost, name string
		operator    bool
	}
	putParameter    struct{ name, value string }
	deleteParameter struct{ name string }
	putLayout       struct{ layout string }
	placeQueue      struct {
		vhost, name string
		id          uint64
		Placement
		// apply sets these if it changes the placement: the queue, and its former shard.
		relocated *Queue
		from      uint32
	}
	stamp         struct{ revision, nonce uint64 }
	putShovel     struct{ shovel Shovel }
	deleteShovel  struct{ vhost, name string }
	advanceShovel struct {
		vhost, name string
		progress    Progress
	}
)

// firstKinds has the lowest number in kinds for each type of change.
var firstKinds = func() map[reflect.Type]record.Kind {
	first := map[reflect.Type]record.Kind{}
	for kind := len(kinds) - 1; kind > 0; kind-- {
		first[reflect.TypeOf(kinds[kind]())] = record.Kind(kind)
	}
	return first
}()

// kindOf returns the number under which a change is stored. Four types have a second one.
func kindOf(ch change) record.Kind {
	switch ch := ch.(type) {
	case *addQueue:
		if !ch.queue.Durable {
			return 26
		}
	case *addExchange:
		if !ch.Durable {
			return 27
		}
	case *putPolicy:
		if !ch.policy.Reach.isZero() {
			return 33
		}
	case *placeQueue:
		if ch.Moves > 0 {
			return 36
		}
	}
	return firstKinds[reflect.TypeOf(ch)]
}

func (ch *putLayout) fields(c *codec) { c.texts(&ch.layout) }

func (ch *stamp) fields(c *codec) { c.numbers(&ch.revision, &ch.nonce) }

func (ch *placeQueue) fields(c *codec) {
	c.texts(&ch.vhost, &ch.name)
	number(c, &ch.id, math.MaxInt64)
	number(c, &ch.Shard, math.MaxUint32)
	number(c, &ch.To, math.MaxUint32)
	number(c, &ch.Relocation, math.MaxUint64)
	if ch.Moves > 0 { // which an empty change of kind 36 says too
		c.numbers(&ch.Moves)
	}
}

func (*markSeeded) fields(*codec)            {}
func (ch *reserveQueueIDs) fields(c *codec)  { number(c, &ch.last, math.MaxInt64) }
func (ch *addVhost) fields(c *codec)         { c.texts(&ch.name) }
func (ch *deleteVhost) fields(c *codec)      { c.texts(&ch.name) }
func (ch *deleteUser) fields(c *codec)       { c.texts(&ch.name) }
func (ch *clearPermissions) fields(c *codec) { c.texts(&ch.vhost, &ch.user) }
func (ch *deleteExchange) fields(c *codec)   { c.texts(&ch.vhost, &ch.name) }
func (ch *deleteQueue) fields(c *codec)      { c.texts(&ch.vhost, &ch.name) }
func (ch *deleteBinding) fields(c *codec)    { (*addBinding)(ch).fields(c) }

func (ch *putParameter) fields(c *codec)    { c.texts(&ch.name, &ch.value) }
func (ch *deleteParameter) fields(c *codec) { c.texts(&ch.name) }
func (ch *limitUser) fields(c *codec)       { (*limitVhost)(ch).fields(c) }

func (ch *limitVhost) fields(c *codec) {
	c.texts(&ch.Name)
	c.limits(&ch.Limits)
}

func (ch *describeVhost) fields(c *codec) {
	c.texts(&ch.name, &ch.Description)
	c.list(&ch.Tags)
	c.texts(&ch.QueueType)
	c.flags(&ch.Protected)
}

func (ch *setTopicPermissions) fields(c *codec) {
	c.texts(&ch.Vhost, &ch.User, &ch.Exchange, &ch.Write, &ch.Read)
}

func (ch *clearTopicPermissions) fields(c *codec) {
	c.texts(&ch.vhost, &ch.user)
	c.list(&ch.exchanges)
}

func (ch *putPolicy) fields(c *codec) {
	p := &ch.policy
	c.texts(&p.Vhost, &p.Name)
	c.flags(&p.Operator)
	c.texts(&p.Pattern, &p.ApplyTo)
	c.signed(&p.Priority)
	c.table(&p.Definition)
	if c.in != nil && p.Reach != nil || !p.Reach.isZero() {
		c.list(&p.Reach.PassesOver)
		c.list(&p.Reach.ClassicIgnores)
		c.signed(&p.Reach.TieOrder)
	}
}

func (ch *setPastTTLs) fields(c *codec) {
	c.texts(&ch.vhost, &ch.name)
	number(c, &ch.id, math.MaxInt64)
	count(c, &ch.past)
	for i := range ch.past {
		c.signed(&ch.past[i].Until)
		c.signed(&ch.past[i].TTL)
	}
}

func (ch *deletePolicy) fields(c *codec) {
	c.texts(&ch.vhost, &ch.name)
	c.flags(&ch.operator)
}

func (ch *putShovel) fields(c *codec) {
	s := &ch.shovel
	c.texts(&s.Vhost, &s.Name, &s.Value)
	c.list(&s.Sources)
	c.texts(&s.Definer.Name)
	c.flags(&s.Definer.Exists, &s.Definer.Loopback)
	if c.in != nil { // the owner is stored as a definer who exists and has no name, which addShovel allows nobody else
		s.Definer.Owner = s.Definer.Exists && s.Definer.Name == ""
	}
	c.numbers(&s.Lineage, &s.Edition, &s.Restarts, &s.Node)
	c.progress(&s.Progress)
}

func (ch *deleteShovel) fields(c *codec) { c.texts(&ch.vhost, &ch.name) }

func (ch *advanceShovel) fields(c *codec) {
	c.texts(&ch.vhost, &ch.name)
	c.progress(&ch.progress)
}

func (ch *putUser) fields(c *codec) {
	c.texts(&ch.name, &ch.algorithm, &ch.hash)
	c.list(&ch.tags)
}

func (ch *putScramKeys) fields(c *codec) { c.texts(&ch.name, &ch.keys) }
func (ch *enableScram) fields(c *codec)  { c.texts(&ch.decoyKey) }

func (ch *setPermissions) fields(c *codec) {
	c.texts(&ch.vhost, &ch.user, &ch.permissions.Configure, &ch.permissions.Write, &ch.permissions.Read)
}

func (ch *addExchange) fields(c *codec) {
	c.texts(&ch.vhost, &ch.Name, &ch.Type)
	c.flags(&ch.AutoDelete, &ch.Internal)
	c.table(&ch.Arguments)
	if c.in != nil {
		logged := ch.ExchangeSpec
		logged.Durable = true // or, on a lone node, it would not have been
		ch.hidden = newHiddenQueue(ch.vhost, logged)
	}
	if ch.hidden != nil {
		c.placement(ch.hidden)
	}
}

func (ch *addQueue) fields(c *codec) {
	q := ch.queue
	c.texts(&q.Vhost, &q.Name)
	c.placement(q)
	c.flags(&q.AutoDelete)
	c.table(&q.Arguments)
	if !q.Durable {
		c.numbers(&q.boot, &q.ownerToken)
	}
}

func (ch *addBinding) fields(c *codec) {
	c.texts(&ch.vhost, &ch.Source, &ch.Destination)
	c.flags(&ch.ToExchange)
	c.texts(&ch.Key)
	c.table(&ch.Arguments)
}
