package broker_test

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// browse pages through a queue's ready messages, wants them to be the model's, and gives their ids.
func (m *model) browse(q *modelQueue) (ids []string, _ error) {
	ready := q.ready()
	for g := (inspect.PeekQuery{Limit: 1 + m.rng.IntN(40), Truncate: 8}); ; {
		page, err := inspect.Peek(m.user.Client, q.spec.Name, g)
		if err != nil {
			return nil, err
		}
		for _, seen := range page.Messages {
			body := []byte(seen.Payload)
			if seen.Encoding == "base64" {
				body, _ = base64.StdEncoding.DecodeString(seen.Payload)
			}
			if len(ids) == len(ready) || ready[len(ids)].id != binary.BigEndian.Uint64(body) {
				m.t.Fatalf("a peek at %s shows message %x in place %d of %d", q.spec.Name, body, len(ids), len(ready))
			}
			if c := ready[len(ids)]; seen.Persistent != c.persistent || c.delivered && !seen.Redelivered {
				m.t.Fatalf("a peek at %s shows %+v as %+v", q.spec.Name, c, seen)
			}
			ids = append(ids, seen.ID)
		}
		g.After = page.Next
		if g.After != "" {
			continue
		}
		if len(ids) != len(ready) || page.Total != len(ready) {
			m.t.Fatalf("a peek at %s shows %d of %d messages, want %d", q.spec.Name, len(ids), page.Total, len(ready))
		}
		return ids, nil
	}
}

func (m *model) peek(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	_, err := m.browse(q)
	return err
}

// transfer moves or deletes a few messages from anywhere in a queue.
func (m *model) transfer(q *modelQueue) error {
	if err := m.confirm(); err != nil {
		return err
	}
	ids, err := m.browse(q)
	if err != nil || len(ids) == 0 {
		return err
	}
	action, chosen, to := transfer.Delete, apitypes.Selection{}, m.queues[m.names[m.rng.IntN(len(m.names))]]
	if to != nil && to != q && !to.gone && !to.stream {
		action, chosen.To = transfer.Move, to.spec.Name
	}
	var left, came []*copyOf
	for i, c := range q.ready() {
		if len(left) > 0 && m.rng.IntN(4) > 0 || len(left) == 0 && i < len(ids)-1 && m.rng.IntN(8) > 0 || len(left) == transfer.MaxChosen {
			continue
		}
		chosen.IDs, left, c.acked = append(chosen.IDs, ids[i]), append(left, c), true
		if action == transfer.Move {
			moved := &copyOf{id: c.id, persistent: to.spec.Durable && (c.persistent || to.quorum)}
			if slices.ContainsFunc(to.messages, func(other *copyOf) bool { return other.id == c.id }) {
				chosen.IDs, left, c.acked = chosen.IDs[:len(chosen.IDs)-1], left[:len(left)-1], false // recovery tells copies by their ids
				continue
			}
			to.messages, came = append(to.messages, moved), append(came, moved)
			if c.persistent {
				m.openMoves = append(m.openMoves, []txEffect{{c, false}, {moved, true}})
			}
		}
	}
	if len(left) == 0 {
		return nil
	}
	t, err := transfer.Plan(m.user.Client, action, q.spec.Name, chosen)
	if err != nil {
		return err
	}
	report, err := t.Run(context.Background(), func(apitypes.Transfer) {})
	if err != nil {
		return err
	}
	if report.Count != len(left) {
		m.t.Fatalf("of %d messages in %s, %s gave %+v", len(left), q.spec.Name, action, report)
	}
	for _, c := range left {
		c.forgotten = true
	}
	for _, c := range came {
		c.confirmed = true
	}
	m.openMoves = nil
	return nil
}
