package kafka

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A kind is a type of request that the server takes, in every version from 0 to newest.
type kind struct {
	newest int16
	handle func(*connection, kmsg.Request) kmsg.Response
}

// kinds is all that is advertised.
var kinds map[kmsg.Key]*kind

func init() {
	kinds = map[kmsg.Key]*kind{
		kmsg.ApiVersions:      handledBy(4, (*connection).listVersions),
		kmsg.SASLHandshake:    handledBy(1, (*connection).chooseMechanism),
		kmsg.SASLAuthenticate: handledBy(2, (*connection).authenticate),

		kmsg.DescribeUserSCRAMCredentials: handledBy(0, (*connection).describeScramUsers),

		kmsg.Metadata:        handledBy(13, (*connection).metadata),
		kmsg.DescribeCluster: handledBy(2, (*connection).describeCluster),
		kmsg.InitProducerID:  handledBy(5, (*connection).initProducer),
		kmsg.Produce:         {newest: 13}, // its response comes later, so it is handled apart
		kmsg.Fetch:           {18, (*connection).fetch},
		kmsg.ListOffsets:     handledBy(11, (*connection).listOffsets),

		kmsg.OffsetForLeaderEpoch: handledBy(4, (*connection).findEpochEnds),

		// The later versions of these are for a protocol of transactions that clients use only if a broker announces it.
		kmsg.AddPartitionsToTxn: handledBy(3, (*connection).addPartitionsToTransaction),
		kmsg.AddOffsetsToTxn:    handledBy(4, (*connection).addGroupToTransaction),
		kmsg.TxnOffsetCommit:    handledBy(4, (*connection).commitOffsetsInTransaction),
		kmsg.EndTxn:             handledBy(4, (*connection).endTransaction),

		kmsg.ListTransactions:     handledBy(2, (*connection).listTransactions),
		kmsg.DescribeTransactions: handledBy(0, (*connection).describeTransactions),
		kmsg.DescribeProducers:    handledBy(0, (*connection).describeProducers),
		kmsg.DeleteRecords:        handledBy(2, (*connection).deleteRecords),

		kmsg.CreateTopics:     handledBy(7, (*connection).createTopics),
		kmsg.CreatePartitions: handledBy(3, (*connection).createPartitions),
		kmsg.DeleteTopics:     handledBy(6, (*connection).deleteTopics),
		kmsg.DescribeConfigs:  handledBy(4, (*connection).describeConfigs),

		kmsg.AlterConfigs:               handledBy(2, (*connection).alterConfigs),
		kmsg.IncrementalAlterConfigs:    handledBy(1, (*connection).alterConfigsIncrementally),
		kmsg.DescribeLogDirs:            handledBy(4, (*connection).describeLogDirs),
		kmsg.ListPartitionReassignments: handledBy(0, (*connection).listReassignments),
		kmsg.AlterPartitionAssignments:  handledBy(0, (*connection).alterReassignments),
		kmsg.ElectLeaders:               handledBy(2, (*connection).electLeaders),
		kmsg.DescribeACLs:               handledBy(3, (*connection).describeACLs),
		kmsg.CreateACLs:                 handledBy(3, (*connection).createACLs),
		kmsg.DeleteACLs:                 handledBy(3, (*connection).deleteACLs),
		kmsg.DescribeClientQuotas:       handledBy(1, (*connection).describeQuotas),

		kmsg.FindCoordinator: handledBy(6, (*connection).findCoordinator),
		kmsg.JoinGroup:       handledBy(9, (*connection).joinGroup),
		kmsg.SyncGroup:       handledBy(5, (*connection).syncGroup),
		kmsg.Heartbeat:       handledBy(4, (*connection).heartbeat),
		kmsg.LeaveGroup:      handledBy(5, (*connection).leaveGroup),
		kmsg.OffsetCommit:    handledBy(10, (*connection).commitOffsets),
		kmsg.OffsetFetch:     handledBy(10, (*connection).fetchOffsets),
		kmsg.OffsetDelete:    handledBy(0, (*connection).deleteOffsets),
		kmsg.ListGroups:      handledBy(5, (*connection).listGroups),
		kmsg.DescribeGroups:  handledBy(6, (*connection).describeGroups),
		kmsg.DeleteGroups:    handledBy(2, (*connection).deleteGroups),

		kmsg.ConsumerGroupHeartbeat: handledBy(1, (*connection).consumerHeartbeat),
		kmsg.ConsumerGroupDescribe:  handledBy(1, (*connection).describeConsumerGroups),
	}
}

// handledBy returns the kind whose empty response is filled in by a function.
func handledBy[Request kmsg.Request, Response kmsg.Response](newest int16, fill func(*connection, Request, Response)) *kind {
	return &kind{newest, func(c *connection, r kmsg.Request) kmsg.Response {
		response := r.ResponseKind()
		fill(c, r.(Request), response.(Response))
		return response
	}}
}

func (c *connection) listVersions(r *kmsg.ApiVersionsRequest, reply *kmsg.ApiVersionsResponse) {
	if r.Version > kinds[kmsg.ApiVersions].newest {
		reply.Version, reply.ErrorCode = 0, kerr.UnsupportedVersion.Code
	}
	for _, key := range slices.Sorted(maps.Keys(kinds)) {
		reply.ApiKeys = append(reply.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: kinds[key].newest})
	}
}

// add appends an item that has kmsg's defaults, and returns it.
func add[T any, P interface {
	*T
	Default()
}](list *[]T) P {
	*list = append(*list, *new(T))
	item := P(&(*list)[len(*list)-1])
	item.Default()
	return item
}

// distinct drops the items that repeat an earlier one, so that a short request cannot ask for the same
// long response many times over.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeats := seen[key(item)]
		seen[key(item)] = true
		return repeats
	})
}

func itself[T any](item T) T { return item }

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
