package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Consoles ask for ACLs and quotas unbidden. They are answered as by a Kafka that has no authorizer, and no quota.

var aclCode, aclText = kerr.SecurityDisabled.Code, new("usagi has no ACLs: a user's permissions say which topics they may use")

func (*connection) describeACLs(_ *kmsg.DescribeACLsRequest, reply *kmsg.DescribeACLsResponse) {
	reply.ErrorCode, reply.ErrorMessage = aclCode, aclText
}

func (*connection) createACLs(r *kmsg.CreateACLsRequest, reply *kmsg.CreateACLsResponse) {
	for range r.Creations {
		result := add(&reply.Results)
		result.ErrorCode, result.ErrorMessage = aclCode, aclText
	}
}

func (*connection) deleteACLs(r *kmsg.DeleteACLsRequest, reply *kmsg.DeleteACLsResponse) {
	for range r.Filters {
		result := add(&reply.Results)
		result.ErrorCode, result.ErrorMessage = aclCode, aclText
	}
}

func (*connection) describeQuotas(_ *kmsg.DescribeClientQuotasRequest, reply *kmsg.DescribeClientQuotasResponse) {
	reply.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null would stand for an error
}
