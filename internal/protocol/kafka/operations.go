package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// A client may ask what it is allowed to do with a thing, and is told in a bit for each of Kafka's
// operations. Some cannot read a response that leaves this out.

const clusterOperations = 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationIdempotentWrite

func (c *connection) topicOperations(name string) (bits int32) {
	mayConfigure, mayWrite, mayRead := c.client.TopicRights(name)
	if mayConfigure {
		bits |= 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationAlterConfigs
	}
	if mayWrite {
		bits |= 1 << kmsg.ACLOperationWrite
	}
	if mayRead {
		bits |= 1 << kmsg.ACLOperationRead
	}
	if bits != 0 {
		bits |= 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDescribeConfigs
	}
	return bits
}

// groupOperations is for a group that the client may see.
func (c *connection) groupOperations(committed offsets) int32 {
	const toAccess = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDescribe
	if !c.mayReadAll(committed.topics()) {
		return toAccess
	}
	return toAccess | 1<<kmsg.ACLOperationDelete
}
