package shard

import (
	"maps"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// One shard stores each transactional id of Kafka's producers, for the coordinator that runs on its leader.

// A TransactionName is a transactional id in a vhost.
type TransactionName struct{ Vhost, ID string }

// A TransactionStage is how far a transactional id's latest transaction has come.
type TransactionStage uint8

// The stages. They are stored.
const (
	NoTransaction TransactionStage = iota
	Ongoing
	Committing // it is decided, and the streams are yet to be told
	Aborting
	Committed
	Aborted
)

// A Transaction is a transactional id, with its latest transaction. Times are in milliseconds.
type Transaction struct {
	Name TransactionName
	TransactionRef
	// Previous may ask for the present epoch, since no other producer has taken its place. Otherwise it is zero.
	Previous Producer
	User     string
	Stage    TransactionStage

	Timeout, Began, Changed int64
	// The streams that it has records in, and offsets. Each is sorted, and never changed in place.
	Written, Read []uint64
}

// IsOpen says that there is a transaction which has not ended in every stream.
func (t *Transaction) IsOpen() bool { return t.Stage == Ongoing || t.IsDecided() }

// IsDecided says that the outcome is known, but perhaps not to every stream.
func (t *Transaction) IsDecided() bool { return t.Stage == Committing || t.Stage == Aborting }

// A TransactionStore reads and writes a shard's transactional ids for as long as the current leadership lasts. Two are equal if they
// belong to the same leadership.
type TransactionStore struct {
	shard      *Shard
	leadership chan struct{}
}

// TransactionStore returns the store for the current leadership, or ErrElsewhere on a follower.
func (s *Shard) TransactionStore() (TransactionStore, error) {
	s.lock()
	defer s.unlock()
	if s.follows() {
		return TransactionStore{}, ErrElsewhere
	}
	return TransactionStore{s, s.leadership}, nil
}

// Load returns all that is on disk.
func (t TransactionStore) Load() []Transaction {
	t.shard.lock()
	defer t.shard.unlock()
	return slices.Collect(maps.Values(t.shard.transactions))
}

// Save stores a transactional id, without waiting for the disk.
func (t TransactionStore) Save(saved Transaction) { t.propose(appendTransaction(nil, saved)) }

// Remove forgets a transactional id, without waiting for the disk.
func (t TransactionStore) Remove(name TransactionName) { t.propose(appendTransactionName(nil, name)) }

func (t TransactionStore) propose(records []byte) {
	s := t.shard
	s.lock()
	defer s.unlock()
	if s.leadership == t.leadership {
		s.records = append(s.records, records...)
	}
}

// Sync returns once all that has been saved is on disk.
func (t TransactionStore) Sync() error {
	t.shard.lock()
	if t.shard.leadership != t.leadership {
		t.shard.unlock()
		return ErrElsewhere
	}
	return t.shard.unlockAndSync()
}

// InBackup says that a backup is pinning the shards, one by one.
func (t TransactionStore) InBackup() bool {
	t.shard.lock()
	defer t.shard.unlock()
	return t.shard.outboxHolds > 0
}

// abandonTransactions is for a copy of the shard, in which no producer can go on. Only the commits that were decided stay,
// to be finished, under names that no client can give. Whatever else the streams have open is then aborted.
func (s *Shard) abandonTransactions() {
	kept := map[TransactionName]Transaction{}
	for _, t := range s.transactions {
		if t.Stage == Committing {
			t.Name.ID = RestoredPrefix + strconv.FormatInt(t.ID, 10)
			kept[t.Name] = t
		}
	}
	s.transactions = kept
}

// RestoredPrefix begins the transactional id of a commit that a backup has caught half done.
const RestoredPrefix = "\x00"

func appendTransactionName(b []byte, name TransactionName) []byte {
	b, start := record.Begin(b, kindTransaction)
	return record.End(record.AppendBytes(record.AppendBytes(b, name.Vhost), name.ID), start)
}

func appendTransaction(b []byte, t Transaction) []byte {
	start := len(b)
	b = record.AppendUints(record.AppendBytes(appendTransactionName(b, t.Name), t.User), uint64(t.ID), uint64(t.Epoch), t.Number,
		uint64(t.Previous.ID), uint64(t.Previous.Epoch), uint64(t.Stage), uint64(t.Timeout), uint64(t.Began), uint64(t.Changed))
	for _, streams := range [][]uint64{t.Written, t.Read} {
		b = record.AppendUints(record.AppendUint(b, uint64(len(streams))), streams...)
	}
	return record.End(b, start)
}

func (s *Shard) applyTransaction(fields *record.Reader) error {
	t := Transaction{Name: TransactionName{fields.Text(), fields.Text()}}
	if fields.Len() == 0 {
		delete(s.transactions, t.Name)
		return fields.Done()
	}
	t.User, t.TransactionRef, t.Previous = fields.Text(), readTransactionRef(fields), readProducer(fields)
	t.Stage = TransactionStage(fields.UpTo(int(Aborted)))
	t.Timeout, t.Began, t.Changed = int64(fields.Uint()), int64(fields.Uint()), int64(fields.Uint())
	for _, streams := range []*[]uint64{&t.Written, &t.Read} {
		for range fields.Count() {
			*streams = append(*streams, fields.Uint())
		}
	}
	s.transactions[t.Name] = t
	return fields.Done()
}
