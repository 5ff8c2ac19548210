package routing

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// ModulusHash is the type of exchange that chooses one binding by the remainder of a hash.
const ModulusHash = "x-modulus-hash"

// modulusHash has its bindings in the order of their destinations' names, so that no restart moves a key. The key by which it
// matches is already a hash: see hashOfKeys.
type modulusHash[D any] []*Binding[D]

func newModulusHash[D any]() Matcher[D] { return new(modulusHash[D]) }

// place returns the index of the first binding to b's destination, or where that would be.
func (m modulusHash[D]) place(b *Binding[D]) int {
	i, _ := slices.BinarySearchFunc(m, b, func(x, y *Binding[D]) int {
		return cmp.Or(strings.Compare(x.Name, y.Name), cmp.Compare(x.Seed, y.Seed))
	})
	return i
}

func (m *modulusHash[D]) Bind(b *Binding[D]) { *m = slices.Insert(*m, m.place(b), b) }

func (m *modulusHash[D]) Unbind(b *Binding[D]) {
	i := m.place(b)
	i += slices.Index((*m)[i:], b)
	*m = slices.Delete(*m, i, i+1)
}

func (m *modulusHash[D]) Match(found []D, hash []byte, _ fieldtable.Table, _ *Scratch[D]) []D {
	if len(*m) == 0 {
		return found
	}
	return append(found, (*m)[int(binary.BigEndian.Uint32(hash))%len(*m)].Destination)
}

// hashOfKeys is RabbitMQ's hash, so that a key keeps its queue in a move from there: Erlang's phash2, below 2²⁷, of the list of
// the routing key and those in CC and BCC. It can never change.
func hashOfKeys[D any](key []byte, headers fieldtable.Table, _ []byte, scratch *Scratch[D]) []byte {
	hash := hashBinary(key, 0)
	for _, name := range [...]string{"CC", "BCC"} {
		copies, _ := headers.Get(name)
		for item := range copies.Items() {
			if key, isText := item.Text(); isText {
				hash = hashBinary(key, hash)
			}
		}
	}
	return binary.BigEndian.AppendUint32(scratch.digits[:0], hashEndOfList(hash)%(1<<27))
}

// goldenRatio32 is where Bob Jenkins's lookup2, on which phash2 is built, begins. Each type of term adds its own multiple.
const goldenRatio32 = goldenRatio >> 32

func hashEndOfList(hash uint32) uint32 {
	const salt, emptyList = 2 * goldenRatio32 % (1 << 32), 2
	if hash == 0 {
		return 3468870702
	}
	_, _, hash = mixWords(salt+emptyList, salt, hash)
	return hash
}

func hashBinary(data []byte, hash uint32) uint32 {
	const salt = 13 * goldenRatio32 % (1 << 32)
	a, b, c := uint32(goldenRatio32), uint32(goldenRatio32), salt+hash
	if len(data) == 0 {
		return c
	}
	length := uint32(len(data))
	for ; len(data) >= 12; data = data[12:] {
		a, b, c = mixWords(a+word(data), b+word(data[4:]), c+word(data[8:]))
	}
	var tail [12]byte
	copy(tail[:], data)
	_, _, c = mixWords(a+word(tail[:]), b+word(tail[4:]), c+word(tail[8:])<<8+length)
	return c
}

func mixWords(a, b, c uint32) (_, _, _ uint32) {
	for _, shifts := range [...][3]uint8{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shifts[0]
		b = (b - c - a) ^ a<<shifts[1]
		c = (c - a - b) ^ b>>shifts[2]
	}
	return a, b, c
}

func word(data []byte) uint32 { return binary.LittleEndian.Uint32(data) }
