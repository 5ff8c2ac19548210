package kafka

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// transactionStates are Kafka's names for the stages. The last two are its own, and never reached here.
var transactionStates = []string{
	shard.NoTransaction: "Empty", shard.Ongoing: "Ongoing", shard.Committing: "PrepareCommit", shard.Aborting: "PrepareAbort",
	shard.Committed: "CompleteCommit", shard.Aborted: "CompleteAbort", "PrepareEpochFence", "Dead",
}

// maxPattern bounds the cost of matching a pattern against every transactional id.
const maxPattern = 1024

// listTransactions has nothing to say on any node but the coordinator's, since clients ask every broker.
func (c *connection) listTransactions(r *kmsg.ListTransactionsRequest, reply *kmsg.ListTransactionsResponse) {
	text := cmp.Or(orEmpty(r.TransactionalIDPattern), "(?s).*")
	if len(text) > maxPattern {
		reply.ErrorCode = kerr.InvalidRegularExpression.Code
		return
	}
	pattern, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		reply.ErrorCode = kerr.InvalidRegularExpression.Code
		return
	}
	states := distinct(r.StateFilters, itself)
	for _, state := range states {
		if !slices.Contains(transactionStates, state) {
			reply.UnknownStateFilters = append(reply.UnknownStateFilters, state)
		}
	}
	coordinator, _ := c.broker.Transactions()
	if coordinator == nil {
		return
	}
	wanted := make([]bool, len(transactionStates))
	for stage, name := range transactionStates {
		wanted[stage] = len(states) == 0 || slices.Contains(states, name)
	}
	slices.Sort(r.ProducerIDFilters)
	now := clock.Now()
	for _, t := range coordinator.List(c.client.Vhost()) {
		_, named := slices.BinarySearch(r.ProducerIDFilters, t.ID)
		longEnough := r.DurationFilterMillis < 0 || t.Stage != shard.NoTransaction && now-t.Began > r.DurationFilterMillis
		if wanted[t.Stage] && (named || len(r.ProducerIDFilters) == 0) && longEnough && pattern.MatchString(t.Name.ID) && c.mayAccessTransaction(t) {
			listed := add(&reply.TransactionStates)
			listed.TransactionalID, listed.ProducerID, listed.TransactionState = t.Name.ID, t.ID, transactionStates[t.Stage]
		}
	}
}

func (c *connection) describeTransactions(r *kmsg.DescribeTransactionsRequest, reply *kmsg.DescribeTransactionsResponse) {
	coordinator, _ := c.broker.Transactions()
	for _, id := range distinct(r.TransactionalIDs, itself) {
		described := add(&reply.TransactionStates)
		described.TransactionalID = id
		if coordinator == nil {
			described.ErrorCode = kerr.NotCoordinator.Code
			continue
		}
		switch t, found := coordinator.Describe(c.transactionName(id)); {
		case !found:
			described.ErrorCode = kerr.TransactionalIDNotFound.Code
		case !c.mayAccessTransaction(t):
			described.ErrorCode = kerr.TransactionalIDAuthorizationFailed.Code
		default:
			c.describeTransaction(described, t)
		}
	}
}

func (c *connection) describeTransaction(described *kmsg.DescribeTransactionsResponseTransactionState, t shard.Transaction) {
	described.State, described.TimeoutMillis, described.StartTimestamp = transactionStates[t.Stage], int32(t.Timeout), t.Began
	described.ProducerID, described.ProducerEpoch = t.ID, t.Epoch
	if t.Stage == shard.NoTransaction {
		described.StartTimestamp = -1
	}
	if !t.IsOpen() {
		return
	}
	partitions := c.partitionsOf(t.Written)
	for _, name := range slices.Sorted(maps.Keys(partitions)) {
		if _, err := c.client.SeeTopic(name); err == nil {
			listed := add(&described.Topics)
			listed.Topic, listed.Partitions = name, partitions[name]
		}
	}
}
