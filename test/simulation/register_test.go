package simulation

import (
	"encoding/json"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A register is a global parameter that clients of all nodes write and read, to show that the catalog is linearizable.
type register struct {
	*traffic
	clock atomic.Int64 // many things happen in one instant of virtual time

	mu      sync.Mutex
	history []porcupine.Operation
}

// An access writes a value, or with zero reads one.
type access int64

const never = math.MaxInt64

var registerModel = porcupine.Model{
	Init: func() any { return access(0) },
	Step: func(state, input, output any) (bool, any) {
		if input != access(0) {
			return true, input
		}
		return output == state, state
	},
}

func (tr *traffic) startRegister() *register {
	r := &register{traffic: tr}
	for range 3 {
		tr.runClient(r.use)
	}
	return r
}

func (r *register) use(c *client) (err error) {
	for err == nil && r.continueAfterPause(c, 500*time.Millisecond) {
		op := porcupine.Operation{Call: r.clock.Add(1), Input: access(0)}
		if r.intN(3) == 0 {
			op.Input = access(op.Call)
			written := []catalog.Parameter{{Name: "register", Value: strconv.AppendInt(nil, op.Call, 10)}}
			err = defining(c.broker, func() error { return c.broker.Catalog().Define(catalog.Definitions{Parameters: written}) })
		} else {
			err = defining(c.broker, func() (err error) {
				var read access
				if value, found := c.broker.Catalog().Parameter("register"); found {
					err = json.Unmarshal(value, &read)
				}
				op.Output = read
				return err
			})
		}
		op.Return = r.clock.Add(1)
		if err != nil {
			op.Return = never // a write that failed may yet take effect
		}
		if err == nil || op.Input != access(0) {
			r.mu.Lock()
			r.history = append(r.history, op)
			r.mu.Unlock()
		}
	}
	return err
}

func (r *register) check() {
	if len(r.history) == 0 || !linearizable(r.history) {
		r.t.Errorf("the catalog's history of %d operations is not linearizable: %v", len(r.history), r.history)
	}
}

// linearizable first settles the writes that failed, since each would double the search. No two write the same
// value, so one that was read took effect by the end of that read, and any other may as well never have.
func linearizable(history []porcupine.Operation) bool {
	readBy := map[any]int64{}
	for _, op := range history {
		if end, read := readBy[op.Output]; op.Input == access(0) && (!read || op.Return < end) {
			readBy[op.Output] = op.Return
		}
	}
	var settled []porcupine.Operation
	for _, op := range history {
		if end, read := readBy[op.Input]; op.Return != never {
			settled = append(settled, op)
		} else if read {
			op.Return = end
			settled = append(settled, op)
		}
	}
	return porcupine.CheckOperations(registerModel, settled)
}

func TestAStaleReadIsFoundAmongManyFailedWrites(t *testing.T) {
	const failed = 100
	for reads, want := range map[[3]access]bool{
		{failed + 1, failed + 1, failed + 1}: true,
		{failed + 1, 7, 3}:                   true,
		{7, 3, 7}:                            false,
		{7, failed + 1, failed + 1}:          false,
		{0, 0, 0}:                            false,
	} {
		var history []porcupine.Operation
		for n := range int64(failed) {
			history = append(history, porcupine.Operation{Call: n + 1, Input: access(n + 1), Return: never})
		}
		history = append(history, porcupine.Operation{Call: 200, Input: access(failed + 1), Return: 201})
		for i, value := range reads {
			history = append(history, porcupine.Operation{Call: int64(300 + 2*i), Input: access(0), Output: value, Return: int64(301 + 2*i)})
		}
		if got := linearizable(history); got != want {
			t.Errorf("reads of %v are linearizable: %v, want %v", reads, got, want)
		}
	}
}
