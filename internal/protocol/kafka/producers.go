package kafka

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// initProducer picks an id at random, which among 2⁶³ needs no record of those that were picked before,
// by this node or any other.
func (c *connection) initProducer(r *kmsg.InitProducerIDRequest, reply *kmsg.InitProducerIDResponse) {
	if orEmpty(r.TransactionalID) != "" {
		reply.ErrorCode, reply.ProducerEpoch = codeOf(errTransactions), -1
		return
	}
	reply.ProducerID = rand.Int64()
}
