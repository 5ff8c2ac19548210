package simulation

import (
	"encoding/json"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/usagi-mq/usagi/internal/catalog"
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
		tr.play(r.use)
	}
	return r
}

func (r *register) use(c *client) (err error) {
	for err == nil && r.goesOn(c, 500*time.Millisecond) {
		op := porcupine.Operation{Call: r.clock.Add(1), Input: access(0)}
		if r.roll(3) == 0 {
			op.Input = access(op.Call)
			written := []catalog.Parameter{{Name: "register", Value: strconv.AppendInt(nil, op.Call, 10)}}
			err = c.defining(func() error { return c.broker.Catalog().Define(catalog.Definitions{Parameters: written}) })
		} else {
			err = c.defining(func() (err error) {
				var read access
				if value, found := c.broker.Catalog().Parameter("register"); found {
					err = json.Unmarshal(value, &read)
				}
				op.Output = read
				return err
			})
		}
		if op.Return = r.clock.Add(1); err != nil {
			op.Return = math.MaxInt64 // a write that failed may yet take effect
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
	if len(r.history) == 0 || !porcupine.CheckOperations(registerModel, r.history) {
		r.t.Errorf("the catalog's history of %d operations is not linearizable: %v", len(r.history), r.history)
	}
}
