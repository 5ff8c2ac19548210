package routing

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	// ConsistentHash is the type of exchange that chooses one binding by a hash.
	ConsistentHash = "x-consistent-hash"
	// Delayed is the type of exchange that matches as another does, which its argument DelayedType names. Holding messages
	// back is up to the caller.
	Delayed = "x-delayed-message"
	// DelayedType is the argument that names the type by which a Delayed exchange matches.
	DelayedType = "x-delayed-type"
)

// Arguments lists the arguments of an exchange that some type reads.
var Arguments = []string{DelayedType, hashHeader, hashProperty, historyLength}

// Type is a type of exchange.
type Type[D any] struct {
	Name string
	// ReadsKey and ReadsProperties say which parts of a message can change the result of a match.
	// Headers are among the properties.
	ReadsKey, ReadsProperties bool
	// Random says that two matches of one message may differ.
	Random bool
	// SoleKey, unless nil, picks the one key to match a message by, whatever its CC and BCC say.
	SoleKey func(key []byte, headers fieldtable.Table, properties []byte, scratch *Scratch[D]) []byte
	// New makes a matcher with no bindings.
	New func() Matcher[D]
	// Miss says why a binding, of a key and arguments, does not match. It is nil for a type that
	// matches whenever it has a binding.
	Miss func(bound string, arguments fieldtable.Table, key string, headers fieldtable.Table) Miss
	// Distance ranks the bindings that do not match a message. It is nil where Miss is.
	Distance func(key string, headers fieldtable.Table) DistanceFunc

	configure    func(t *Type[D], arguments fieldtable.Table) error
	checkBinding func(key string, arguments fieldtable.Table) error
}

func types[D any]() []Type[D] {
	return []Type[D]{
		{Name: "direct", ReadsKey: true, New: newDirect[D], Miss: missDirect, Distance: keyDistance},
		{Name: "fanout", New: newFanout[D]},
		{Name: "topic", ReadsKey: true, New: newTopic[D], Miss: missTopic, Distance: keyDistance},
		{Name: "headers", ReadsProperties: true, New: newHeaders[D], Miss: missHeaders, Distance: headersDistance, checkBinding: checkMatchMode},
		{Name: ConsistentHash, New: newConsistentHash[D], configure: configureHash[D], checkBinding: checkWeight},
		{Name: ModulusHash, ReadsKey: true, SoleKey: hashOfKeys[D], New: newModulusHash[D]},
		{Name: "x-random", Random: true, New: newRandom[D]},
		{Name: LocalRandom, Random: true, New: newLocalRandom[D], checkBinding: checkNoKey},
		{Name: RecentHistory, New: newFanout[D], configure: checkHistoryLength[D]},
		{Name: Partitioned, ReadsKey: true, SoleKey: ownKey[D], New: newPartitioned[D], checkBinding: checkPartition},
		{Name: Delayed, configure: configureDelayed[D]},
	}
}

// TypeNames lists the types of exchange.
func TypeNames() (names []string) {
	for _, t := range types[struct{}]() {
		names = append(names, t.Name)
	}
	return names
}

// CheckType refuses a name that is no type of exchange.
func CheckType(name string) error {
	_, err := typeNamed[struct{}](name)
	return err
}

// TypeOf says how an exchange of that type and those arguments matches, or refuses them.
func TypeOf[D any](name string, arguments fieldtable.Table) (Type[D], error) {
	t, err := typeNamed[D](name)
	if err == nil && t.configure != nil {
		err = t.configure(&t, arguments)
	}
	return t, err
}

func typeNamed[D any](name string) (Type[D], error) {
	for _, t := range types[D]() {
		if t.Name == name {
			return t, nil
		}
	}
	return Type[D]{}, refusal.New(refusal.Precondition, "unknown exchange type '%.255s'", name)
}

func configureDelayed[D any](t *Type[D], arguments fieldtable.Table) (err error) {
	value, _ := arguments.Get(DelayedType)
	switch inner, isText := value.Text(); {
	case !isText:
		return refusal.New(refusal.Precondition, "Invalid argument, '%s' must be an existing exchange type", DelayedType)
	case slices.Contains([]string{Delayed, Partitioned, LocalRandom, RecentHistory}, string(inner)):
		return refusal.New(refusal.Precondition, "Invalid argument, '%s' can't be used for '%s'", inner, DelayedType)
	default:
		*t, err = TypeOf[D](string(inner), arguments)
		return err
	}
}

// CheckBinding refuses a binding's key or arguments if they make no sense for this type.
func (t *Type[D]) CheckBinding(key string, arguments fieldtable.Table) error {
	if t.checkBinding == nil {
		return nil
	}
	return t.checkBinding(key, arguments)
}
