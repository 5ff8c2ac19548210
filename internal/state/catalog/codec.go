package catalog

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

func encode(changes []change) []byte { return appendChanges(nil, changes...) }

func appendChanges(batch []byte, changes ...change) []byte {
	c := codec{out: batch}
	for _, ch := range changes {
		var start int
		c.out, start = record.Begin(c.out, kindOf(ch))
		ch.fields(&c)
		c.out = record.End(c.out, start)
	}
	return c.out
}

func decode(batch []byte) ([]change, error) {
	var changes []change
	var c codec
	err := record.Each(batch, func(kind record.Kind, in *record.Reader) error {
		if int(kind) >= len(kinds) || kinds[kind] == nil {
			return record.UnknownKind(kind)
		}
		ch := kinds[kind]()
		c.in = in
		ch.fields(&c)
		if err := in.Done(); err != nil {
			return fmt.Errorf("catalog record of kind %d: %w", kind, err)
		}
		changes = append(changes, ch)
		return checkSupported(ch)
	})
	return changes, err
}

// checkSupported checks that this release can act on a record. It does not validate its fields again: what one release
// accepted, a stricter one must still load.
func checkSupported(ch change) error {
	if x, adds := ch.(*addExchange); adds {
		if _, err := routing.TypeOf[destination](x.Type, x.Arguments); err != nil {
			// Not wrapped: this is a fault of the node, and must not pass for a refusal.
			return fmt.Errorf("exchange %q: %s: was it written by a newer usagi?", x.Name, err.Error())
		}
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

// count writes the length of a list, or reads it and makes the list that long. The caller goes on with its items.
func count[S ~[]E, E any](c *codec, list *S) {
	if c.in != nil {
		*list = append(S(nil), make(S, c.in.Count())...) // nil if it is empty
	} else {
		c.out = record.AppendUint(c.out, uint64(len(*list)))
	}
}

func (c *codec) list(field *[]string) {
	count(c, field)
	for i := range *field {
		c.texts(&(*field)[i])
	}
}

func (c *codec) table(field *fieldtable.Table) {
	if c.in == nil {
		c.out = record.AppendBytes(c.out, *field)
		return
	}
	table, err := fieldtable.ParseTable(c.in.Bytes())
	if err != nil {
		c.in.Fail()
	}
	*field = cloneTable(table)
}

func (c *codec) signed(field *int64) {
	if c.in != nil {
		*field = int64(c.in.Uint())
	} else {
		c.out = record.AppendUint(c.out, uint64(*field))
	}
}

func (c *codec) limits(field *Limits) {
	names := slices.Sorted(maps.Keys(*field))
	count(c, &names)
	if c.in != nil {
		*field = Limits{}
	}
	for _, name := range names {
		value := (*field)[name]
		c.texts(&name)
		c.signed(&value)
		if c.in != nil {
			(*field)[name] = value
		}
	}
}

func (c *codec) placement(q *Queue) {
	number(c, &q.ID, math.MaxInt64)
	number(c, &q.shard, math.MaxUint32)
}

func (c *codec) progress(p *Progress) {
	c.numbers(&p.Offset, &p.Since, &p.Stream, &p.Left)
	c.flags(&p.Placed, &p.Alone, &p.Counted)
}

func (c *codec) numbers(fields ...*uint64) {
	for _, field := range fields {
		number(c, field, math.MaxUint64)
	}
}

func number[N ~uint8 | uint32 | uint64](c *codec, field *N, limit uint64) {
	if c.in == nil {
		c.out = record.AppendUint(c.out, uint64(*field))
	} else if n := c.in.Uint(); n <= limit {
		*field = N(n)
	} else {
		c.in.Fail()
	}
}

// cloneTable copies a table out of a buffer that belongs to the caller.
func cloneTable(table fieldtable.Table) fieldtable.Table {
	return append(fieldtable.Table(nil), table...)
}
