package membership

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// This file finds out what is at some addresses. founding.go decides what follows from that.

const (
	probeMethod  = "probe"
	probeTimeout = 3 * time.Second
)

// A probeResponse describes a member, if it has a Cluster, and otherwise a candidate.
type probeResponse struct {
	Cluster string
	// Founders are those of the member's cluster, if the candidate that asks is one of them and has not been replaced.
	Founders []founder

	Self founder
	// Size is the candidate's [Settings.Size].
	Size     int
	Proposal []founder
}

// An answer is the outcome of probing one of the addresses for which a target stands.
type answer struct {
	probeResponse
	target, address string
	err             error
}

// serveProbe says what this node is to the candidate that has a token.
func (n *Node) serveProbe(_ context.Context, _ peernet.Identity, token string) (response probeResponse, _ error) {
	id := n.identity.Load()
	if id.Node == 0 {
		return *n.candidacy.Load(), nil
	}
	response.Cluster = id.Cluster
	if number := numberOf(token, id.Founders); number != 0 && !id.Peers.removed(number) {
		response.Founders = id.Founders
	}
	return response, n.checkJoinable()
}

// checkJoinable keeps new nodes from a cluster that has been founded by mistake.
func (n *Node) checkJoinable() error {
	if n.onlyMemberEver() && len(n.ForeignCallers()) > 0 {
		return refusal.New(refusal.Unavailable, "node %q is %s", n.Name(), calledByAnother)
	}
	return nil
}

// probe asks all the addresses of some targets at once. Each target is a host and port, and has at least one answer.
func (n *Node) probe(ctx context.Context, targets []string, token string) []answer {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	answers := make([][]answer, len(targets))
	for i, target := range targets {
		probes.Go(func() {
			addresses, err := n.resolve(ctx, target)
			if err != nil {
				answers[i] = []answer{{target: target, address: target, err: err}}
				return
			}
			answers[i] = make([]answer, len(addresses))
			for j, address := range addresses {
				probes.Go(func() {
					response, err := peernet.CallJoin[probeResponse](ctx, n.mesh, address, probeMethod, token)
					answers[i][j] = answer{response, target, address, err}
				})
			}
		})
	}
	probes.Wait()
	return slices.Concat(answers...)
}

// resolve returns every address for which a host and port stands just now, in order.
func (n *Node) resolve(ctx context.Context, target string) (addresses []string, _ error) {
	host, port, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	hosts, err := n.options.Network.LookupHost(ctx, host)
	if err != nil {
		return nil, fmt.Errorf("the name cannot be resolved: %w", err)
	}
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses))), nil
}

// unanswered returns a failure at a target behind which some node may not have been heard, or nil. Nodes often listen on
// IPv4 or IPv6 alone, so either will do. So will one answer, if it is from a node that advertises that very name.
func unanswered(target string, answers []answer) (failure *answer) {
	answered, failed := map[bool]bool{}, map[bool]bool{} // by whether the address is IPv6
	for _, a := range answers {
		switch isIPv6 := strings.HasPrefix(a.address, "["); {
		case a.target != target:
		case a.err != nil:
			failed[isIPv6], failure = true, &a
		case a.Self.Address == target:
			return nil
		default:
			answered[isIPv6] = true
		}
	}
	if answered[false] && !failed[false] || answered[true] && !failed[true] {
		return nil
	}
	return failure
}
