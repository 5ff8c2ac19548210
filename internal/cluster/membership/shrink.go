package membership

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// This file takes the last pods of a StatefulSet out of the cluster, before Kubernetes deletes them: it deletes them all at
// once, which could cost a shard its majority. The caller is no node, and proves itself by the cluster's secret, since no user
// or HTTP listener is sure to exist.

const (
	shrinkMethod = "shrink"
	// stopWait is how long a removed node is given to hear of that, and to mark its data directory.
	stopWait = 5 * time.Second
)

// A StatefulSet is a row of nodes whose addresses differ only in a number: Name-0.Domain, Name-1.Domain and so on.
type StatefulSet struct {
	Name, Domain string // the latter has the port
	// Replicas is how many are to stay.
	Replicas int
}

func (s StatefulSet) address(ordinal int) string {
	return fmt.Sprint(s.Name, "-", ordinal, ".", s.Domain)
}

// isSurplus says whether a member is one of the pods that are to go.
func (s StatefulSet) isSurplus(m Member) bool {
	number, _, _ := strings.Cut(strings.TrimPrefix(m.Address, s.Name+"-"), ".")
	ordinal, err := strconv.Atoi(number)
	return err == nil && ordinal >= s.Replicas && m.Address == s.address(ordinal)
}

type shrinkResponse struct {
	// Surplus are the members that have yet to go.
	Surplus []Member
	Waiting string
}

// serveShrink begins to remove the surplus members, unless that has been begun, and says how far it has come.
func (n *Node) serveShrink(_ context.Context, _ peernet.Identity, set StatefulSet) (response shrinkResponse, _ error) {
	if n.identity.Load().Node == 0 || !n.Leased() {
		return response, errCutOff
	}
	l, view := n.Layout(), n.View()
	response.Surplus = slices.DeleteFunc(slices.Clone(l.Members), func(m Member) bool { return !set.isSurplus(m) })
	if !slices.ContainsFunc(response.Surplus, func(m Member) bool { return m.State != Leaving }) {
		response.Waiting = l.progress(view).Waiting
		return response, nil
	}
	if down := l.find(func(m Member) bool { return !set.isSurplus(m) && !view[m.ID].Up() }); down != nil {
		response.Waiting = down.Name + ", which is to stay, is down"
		return response, nil
	}
	asked := audit.ClusterRequest(fmt.Sprint("shrink ", set.Replicas))
	if err := n.catalog.As(catalog.Principal{Origin: audit.Origin{Protocol: audit.Cluster}}).Record(asked); err != nil {
		return response, err
	}
	_, err := n.changeLayout(func(l *Layout) error {
		for _, m := range l.Members {
			if !set.isSurplus(m) {
				continue
			}
			if err := n.markLeaving(l, m.Name, false); err != nil {
				return err
			}
		}
		return nil
	})
	return response, err
}

// Shrink returns once the surplus pods are no longer members, with the names of those that it has seen go. Members that are no
// pods of the set stay. If no node can answer, and there is no surplus pod either, it has nothing to protect and succeeds, so
// that it never holds up the repair of a cluster.
func Shrink(ctx context.Context, network peernet.Network, secret func() ([]byte, error), set StatefulSet, waiting func(reason string)) (removed []string, _ error) {
	s := shrinker{network: network, secret: secret, set: set}
	var leaving []Member
	var reason string
	for {
		response, err := s.askAny(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w, while %s", context.Cause(ctx), reason)
		case err == nil && len(response.Surplus) == 0:
			for _, m := range leaving {
				pollWithin(ctx, stopWait, func() bool { return s.hasStopped(ctx, m.Address) })
				removed = append(removed, m.Name)
			}
			return removed, nil
		case err == nil:
			for _, m := range response.Surplus {
				if !slices.ContainsFunc(leaving, func(known Member) bool { return known.ID == m.ID }) {
					leaving = append(leaving, m)
				}
			}
			reason = response.Waiting
		case refusal.Is(err, refusal.Precondition):
			return nil, err
		case leaving == nil && s.isAbsent(ctx, set.address(set.Replicas)):
			return nil, nil
		default:
			reason = "no node that is to stay can answer: " + err.Error()
		}
		if reason == "" {
			reason = "the removal is under way"
		}
		waiting(reason)
		clock.Pause(ctx, renewEvery)
	}
}

type shrinker struct {
	network peernet.Network
	secret  func() ([]byte, error) // there may be none before the first pod is made
	set     StatefulSet
}

// askAny returns the first answer from a pod that is to stay.
func (s shrinker) askAny(ctx context.Context) (response shrinkResponse, err error) {
	for ordinal := range s.set.Replicas {
		response, err = callFromOutside[shrinkResponse](ctx, s, s.set.address(ordinal), shrinkMethod, s.set)
		if err == nil || refusal.Is(err, refusal.Precondition) {
			break
		}
	}
	return response, err
}

func (s shrinker) hasStopped(ctx context.Context, address string) bool {
	_, err := callFromOutside[probeResponse](ctx, s, address, probeMethod, "")
	return err != nil
}

// isAbsent says whether DNS denies that there is a pod. A failure of DNS is no such answer.
func (s shrinker) isAbsent(ctx context.Context, address string) bool {
	host, _, _ := net.SplitHostPort(address)
	_, err := s.network.LookupHost(ctx, host)
	failure, is := errors.AsType[*net.DNSError](err)
	return is && failure.IsNotFound
}

func callFromOutside[A, Q any](ctx context.Context, s shrinker, address, method string, request Q) (none A, _ error) {
	secret, err := s.secret()
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return peernet.CallFromOutside[A](ctx, s.network, secret, address, method, request)
}
