package campaign

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// body is the message of a number: that number, and bytes that follow from it.
func body(number, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(number))
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(b) // it cannot fail
	copy(b, seed[:8])
	return b
}

// A tally accounts for the messages of one publisher at one reader. They are numbered from 0.
type tally struct {
	name    string
	size    int
	ordered bool
	repeats bool // whether a message may come twice
	// These are empty for the readers of Kafka and HTTP.
	source string // the queue that the messages enter
	flow   flow

	mu                  sync.Mutex
	seen                []bool
	confirmed, received int
	worstConfirm        time.Duration
}

func (a *tally) confirm(count int, waited time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.confirmed += count
	a.worstConfirm = max(a.worstConfirm, waited)
}

func (a *tally) receive(message []byte) error {
	if len(message) != a.size {
		return fmt.Errorf("a message has %d bytes, not %d", len(message), a.size)
	}
	number := int(binary.BigEndian.Uint64(message))
	if !bytes.Equal(message, body(number, a.size)) {
		return errors.New("a message is damaged")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen = append(a.seen, make([]bool, max(0, number+1-len(a.seen)))...)
	switch {
	case a.seen[number] && a.repeats:
		return nil
	case a.seen[number]:
		return fmt.Errorf("message %d came twice", number)
	case a.ordered && number != a.received:
		return fmt.Errorf("message %d came in place of %d", number, a.received)
	}
	a.seen[number] = true
	a.received++
	return nil
}

// progress also gives the longest wait for a confirm since it was last called.
func (a *tally) progress() (confirmed, received int, worst time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	worst, a.worstConfirm = a.worstConfirm, 0
	return a.confirmed, a.received, worst
}

// missing counts the messages that were confirmed and have not come.
func (a *tally) missing() (count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for number := range a.confirmed {
		if number >= len(a.seen) || !a.seen[number] {
			count++
		}
	}
	return count
}
