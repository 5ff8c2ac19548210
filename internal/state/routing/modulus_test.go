package routing

import (
	"encoding/binary"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// The hashes are those of erlang:phash2(Keys, 134217728) in RabbitMQ 4.2.5.
func TestTheModulusHashIsRabbitMQs(t *testing.T) {
	copies := func(keys ...string) fieldtable.Value {
		var items []fieldtable.Value
		for _, key := range keys {
			items = append(items, fieldtable.Text(key))
		}
		return fieldtable.Array(items...)
	}
	for _, c := range []struct {
		key     string
		headers fieldtable.Table
		want    uint32
	}{
		{"", nil, 38220213}, {"a", nil, 53691870}, {"order-1", nil, 26672245}, {"\xc8\xff\x80", nil, 39527169},
		{"0123456789a", nil, 26194452}, {"0123456789ab", nil, 119280432},
		{"abcdefghijklmnopqrstuvwx", nil, 39588657}, {"0123456789abcdefghijklmnopq", nil, 79768131},
		{"a", fieldtable.Table(nil).With("CC", copies("")), 8559055},
		{"a", fieldtable.Table(nil).With("BCC", copies("y")).With("CC", copies("b", "x")), 63717697},
	} {
		if got := binary.BigEndian.Uint32(hashOfKeys([]byte(c.key), c.headers, nil, new(Scratch[int]))); got != c.want {
			t.Errorf("%q with %q: got %d, want %d", c.key, c.headers, got, c.want)
		}
	}
}
