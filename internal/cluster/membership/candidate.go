package membership

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// This file runs the rounds that founding.go describes.

// Rounds follow each other quickly while they bring news.
const quickRounds, slowRounds = 200 * time.Millisecond, time.Second

// The candidate file is a file header, JSON, and a CRC-32C of both. It is there from a node's first proposal until it is a member.
var candidateFormat = record.Format{Magic: "usagican", Version: 1}

type storedCandidate struct {
	Token    string    `json:"token"`
	Proposal []founder `json:"proposal"`
}

// becomeCandidate has a node that is in no cluster answer probes.
func (n *Node) becomeCandidate(hasData bool) error {
	stored, path := storedCandidate{Token: rand.Text()}, n.path(candidateFile)
	data, err := vfs.ReadFile(n.options.FS, path)
	if err == nil {
		data, err = candidateFormat.Unseal(path, data)
	}
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !record.IsDamage(err) { // without its token it is as if wiped, which is safe
		return err
	}
	self := founder{Token: stored.Token, Name: n.options.Name, Address: n.mesh.Advertised(), HasData: hasData}
	n.candidacy.Store(&probeResponse{Self: self, Size: n.options.Size, Proposal: stored.Proposal})
	if err := n.storeProposal(stored.Proposal); err != nil { // with the token, which a request to join must keep through a restart
		return err
	}
	n.mesh.StartJoining()
	return nil
}

// storeProposal shows a proposal to the others once it is durable.
func (n *Node) storeProposal(founders []founder) error {
	own := *n.candidacy.Load()
	own.Proposal = founders
	data, _ := json.Marshal(storedCandidate{own.Self.Token, founders}) // it cannot fail for this type
	err := vfs.WriteAtomic(n.options.FS, n.path(candidateFile), candidateFormat.Seal(append(candidateFormat.AppendHeader(nil), data...)))
	if err == nil {
		n.candidacy.Store(&own)
	}
	return err
}

// joinOrFound returns once the candidate is a member, however long that takes.
func (n *Node) joinOrFound(ctx context.Context) error {
	var heardOf []founder
	var waited string
	for attempt := 0; ; attempt++ {
		r := round{own: *n.candidacy.Load(), required: slices.Clone(n.options.Join), heardOf: heardOf}
		for _, caller := range n.mesh.Callers() { // they may be members, or candidates that know only of this one
			r.required = append(r.required, caller.Address)
		}
		listened := time.Since(n.openedAt) >= listenFor
		r.answers = n.probe(ctx, r.targets(), r.own.Self.Token)

		var waiting string
		var err error
		members := slices.DeleteFunc(slices.Clone(r.answers), func(a answer) bool { return a.err != nil || a.Cluster == "" })
		if len(members) > 0 {
			waiting, err = n.joinMembers(ctx, members, attempt)
		} else {
			heardOf = r.mentioned()
			waiting, err = n.tryToFound(&r, listened)
		}
		if err != nil || n.identity.Load().Node != 0 {
			return err
		}
		if listened && ctx.Err() == nil { // nodes that start together need no word on it
			n.reportWaiting(waiting)
		}
		pause := quickRounds
		if listened && waiting != "" && waiting == waited {
			pause = slowRounds
		}
		waited = waiting
		if !clock.Pause(ctx, pause) {
			return ctx.Err()
		}
	}
}

// joinMembers tries to enter the cluster of some members. If that has to wait, it says for what.
func (n *Node) joinMembers(ctx context.Context, members []answer, attempt int) (waiting string, _ error) {
	self := n.candidacy.Load().Self
	if self.HasData {
		return "", n.errHasData()
	}
	if i := slices.IndexFunc(members, func(a answer) bool { return a.Founders != nil }); i >= 0 {
		return "", n.becomeFounder(members[i].Founders)
	}
	if i := slices.IndexFunc(members, func(a answer) bool { return a.Cluster != members[0].Cluster }); i >= 0 {
		return fmt.Sprintf("one cluster to join, but %s and %s are members of different ones: stop the nodes of the wrong one", members[0].address, members[i].address), nil
	}
	address := members[attempt%len(members)].address
	temporary, err := n.askToJoin(ctx, address, self.joinRequest(), "")
	if temporary != nil {
		return fmt.Sprintf("the cluster that it has found to take it in, which needs a majority of the members: %v", temporary), nil
	}
	return "", err
}

// tryToFound takes the step that a round without members calls for. If that is to wait, it says for what.
func (n *Node) tryToFound(r *round, listened bool) (waiting string, _ error) {
	switch d := r.decide(); {
	case d.step == toPropose:
		return "", n.storeProposal(d.founders)
	case d.step == toFoundAlone && listened:
		return "", n.becomeFirstMember()
	case d.step == toFound && listened:
		return "", n.becomeFounder(d.founders)
	case d.step == toStop:
		return "", errors.New(d.why)
	default:
		return d.why, nil
	}
}

func (n *Node) becomeFounder(founders []founder) error {
	founded := foundingIdentity(n.candidacy.Load().Self.Token, founders)
	n.options.Logger.Info("founding a cluster", "nodes", len(founders), "as", founded.Name)
	return n.updateIdentity(func(id *identity) { *id = founded })
}
