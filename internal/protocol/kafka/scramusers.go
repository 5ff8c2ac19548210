package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// The protocol's numbers for the mechanisms.
const scramSHA256, scramSHA512 = 1, 2

// describeScramUsers tells an administrator who can log in by SCRAM. A request that names nobody asks for all of them.
func (c *connection) describeScramUsers(r *kmsg.DescribeUserSCRAMCredentialsRequest, reply *kmsg.DescribeUserSCRAMCredentialsResponse) {
	// Those who have given no credentials learn no names, whoever they are taken for.
	if who, err := c.broker.Catalog().Principal(c.client.User()); err != nil || c.anonymous || !c.client.Principal().IsInternal() || !who.HasAnyTag("administrator") {
		reply.ErrorCode, reply.ErrorMessage = codeAndText(refuse(kerr.ClusterAuthorizationFailed, "only a user who has logged in, and has the tag administrator, may list users"))
		return
	}
	describe := func(name string, u catalog.User) {
		result := add(&reply.Results)
		result.User = name
		if !hasScramKeys(u) {
			result.ErrorCode, result.ErrorMessage = codeAndText(refuse(kerr.ResourceNotFound, "there is no such user with SCRAM keys"))
			return
		}
		for _, mechanism := range []int8{scramSHA256, scramSHA512} {
			info := add(&result.CredentialInfos)
			info.Mechanism, info.Iterations = mechanism, catalog.ScramIterations
		}
	}
	for _, wanted := range distinct(r.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		u, _ := c.broker.Catalog().User(wanted.Name)
		describe(wanted.Name, u)
	}
	if len(r.Users) == 0 {
		for _, u := range c.broker.Catalog().Accounts("").Users {
			if hasScramKeys(u) {
				describe(u.Name, u)
			}
		}
	}
}

func hasScramKeys(u catalog.User) bool { return u.Credential != nil && len(u.Credential.ScramKeys) > 0 }
