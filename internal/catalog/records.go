package catalog

import (
	"fmt"
	"math"

	"github.com/usagi-mq/usagi/internal/record"
	"github.com/usagi-mq/usagi/internal/route"
	"github.com/usagi-mq/usagi/internal/wire"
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
//	                     then, if the type is x-delayed-message, its hidden queue's id#, shard#
//	10 deleteExchange    vhost, name
//	11 addQueue          vhost, name, id#, shard#, auto-delete?, arguments
//	12 deleteQueue       vhost, name
//	13 addBinding        vhost, source, destination, to-exchange?, key, arguments
//	14 deleteBinding     vhost, source, destination, to-exchange?, key, arguments
//
// A deletion takes with it whatever cannot exist without its subject: a vhost's contents, a user's
// permissions, the bindings of a queue or an exchange. Auto-deletions have records of their own.
//
// This format is on disk. A kind never changes its number or its fields; add a new kind instead.
type change interface {
	kind() record.Kind
	fields(*codec)
	apply(*state)
}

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
}

type (
	markSeeded      struct{}
	reserveQueueIDs struct{ last uint64 }
	addVhost        struct{ name string }
	deleteVhost     struct{ name string }
	putUser         struct{ user }
	deleteUser      struct{ name string }
	setPermissions  struct {
		vhost, user string
		permissions Permissions
	}
	clearPermissions struct{ vhost, user string }
	addExchange      struct {
		vhost string
		ExchangeSpec
		delayed *Queue // if its type delays messages
	}
	deleteExchange struct{ vhost, name string }
	addQueue       struct{ queue *Queue }
	deleteQueue    struct{ vhost, name string }
	addBinding     struct {
		vhost string
		Binding
	}
	deleteBinding addBinding
)

func (*markSeeded) kind() record.Kind       { return 1 }
func (*reserveQueueIDs) kind() record.Kind  { return 2 }
func (*addVhost) kind() record.Kind         { return 3 }
func (*deleteVhost) kind() record.Kind      { return 4 }
func (*putUser) kind() record.Kind          { return 5 }
func (*deleteUser) kind() record.Kind       { return 6 }
func (*setPermissions) kind() record.Kind   { return 7 }
func (*clearPermissions) kind() record.Kind { return 8 }
func (*addExchange) kind() record.Kind      { return 9 }
func (*deleteExchange) kind() record.Kind   { return 10 }
func (*addQueue) kind() record.Kind         { return 11 }
func (*deleteQueue) kind() record.Kind      { return 12 }
func (*addBinding) kind() record.Kind       { return 13 }
func (*deleteBinding) kind() record.Kind    { return 14 }

func (*markSeeded) fields(*codec)            {}
func (ch *reserveQueueIDs) fields(c *codec)  { number(c, &ch.last, math.MaxInt64) }
func (ch *addVhost) fields(c *codec)         { c.texts(&ch.name) }
func (ch *deleteVhost) fields(c *codec)      { c.texts(&ch.name) }
func (ch *deleteUser) fields(c *codec)       { c.texts(&ch.name) }
func (ch *clearPermissions) fields(c *codec) { c.texts(&ch.vhost, &ch.user) }
func (ch *deleteExchange) fields(c *codec)   { c.texts(&ch.vhost, &ch.name) }
func (ch *deleteQueue) fields(c *codec)      { c.texts(&ch.vhost, &ch.name) }
func (ch *deleteBinding) fields(c *codec)    { (*addBinding)(ch).fields(c) }

func (ch *putUser) fields(c *codec) {
	c.texts(&ch.name, &ch.algorithm, &ch.hash)
	c.list(&ch.tags)
}

func (ch *setPermissions) fields(c *codec) {
	c.texts(&ch.vhost, &ch.user, &ch.permissions.Configure, &ch.permissions.Write, &ch.permissions.Read)
}

func (ch *addExchange) fields(c *codec) {
	c.texts(&ch.vhost, &ch.Name, &ch.Type)
	c.flags(&ch.AutoDelete, &ch.Internal)
	c.table(&ch.Arguments)
	if ch.Type == route.Delayed {
		if c.in != nil {
			ch.delayed = newDelayQueue(ch.vhost, ch.ExchangeSpec)
		}
		c.placement(ch.delayed)
	}
}

func (ch *addQueue) fields(c *codec) {
	q := ch.queue
	c.texts(&q.Vhost, &q.Name)
	c.placement(q)
	c.flags(&q.AutoDelete)
	c.table(&q.Arguments)
}

func (ch *addBinding) fields(c *codec) {
	c.texts(&ch.vhost, &ch.Source, &ch.Destination)
	c.flags(&ch.ToExchange)
	c.texts(&ch.Key)
	c.table(&ch.Arguments)
}

func encode(changes []change) []byte {
	var c codec
	for _, ch := range changes {
		var start int
		c.out, start = record.Begin(c.out, ch.kind())
		ch.fields(&c)
		c.out = record.End(c.out, start)
	}
	return c.out
}

func decode(batch []byte) ([]change, error) {
	var changes []change
	err := record.Each(batch, func(kind record.Kind, in *record.Reader) error {
		if int(kind) >= len(kinds) || kinds[kind] == nil {
			return record.UnknownKind(kind)
		}
		ch := kinds[kind]()
		ch.fields(&codec{in: in})
		if err := in.Done(); err != nil {
			return fmt.Errorf("catalog record of kind %d: %w", kind, err)
		}
		changes = append(changes, ch)
		return interpret(ch)
	})
	return changes, err
}

// interpret works out what a record's fields imply. It does not validate them again: what one
// release accepted, a stricter one must still load.
func interpret(ch change) error {
	switch ch := ch.(type) {
	case *addExchange:
		if _, err := route.TypeOf[destination](ch.Type, ch.Arguments); err != nil {
			// Not wrapped: this is a fault of the node, and must not pass for a refusal.
			return fmt.Errorf("exchange %q: %s: was it written by a newer usagi?", ch.Name, err.Error())
		}
	case *addQueue:
		ch.queue.Settings = settingsOf(ch.queue.Arguments)
	}
	return nil
}

// codec reads fields if it has an input, and writes them if not, so that one list of a record's
// fields serves both ways.
type codec struct {
	in  *record.Reader
	out []byte
}

func (c *codec) texts(fields ...*string) {
	for _, field := range fields {
		if c.in != nil {
			*field = c.in.Text()
		} else {
			c.out = record.AppendBytes(c.out, *field)
		}
	}
}

func (c *codec) flags(fields ...*bool) {
	for _, field := range fields {
		if c.in != nil {
			*field = c.in.Bool()
		} else {
			c.out = record.AppendBool(c.out, *field)
		}
	}
}

func (c *codec) list(field *[]string) {
	if c.in != nil {
		*field = make([]string, c.in.Count())
	} else {
		c.out = record.AppendUint(c.out, uint64(len(*field)))
	}
	for i := range *field {
		c.texts(&(*field)[i])
	}
}

func (c *codec) table(field *wire.Table) {
	if c.in == nil {
		c.out = record.AppendBytes(c.out, *field)
		return
	}
	table, err := wire.ParseTable(c.in.Bytes())
	if err != nil {
		c.in.Fail()
	}
	*field = keep(table)
}

func (c *codec) placement(q *Queue) {
	number(c, &q.ID, math.MaxInt64)
	number(c, &q.Shard, math.MaxUint32)
}

func number[N uint32 | uint64](c *codec, field *N, limit uint64) {
	if c.in == nil {
		c.out = record.AppendUint(c.out, uint64(*field))
	} else if n := c.in.Uint(); n <= limit {
		*field = N(n)
	} else {
		c.in.Fail()
	}
}

// keep copies a table out of a buffer that belongs to the caller.
func keep(table wire.Table) wire.Table { return append(wire.Table(nil), table...) }
