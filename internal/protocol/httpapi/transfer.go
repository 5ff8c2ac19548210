package httpapi

import (
	"strconv"

	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
)

// serveTransfer makes the handler that replays, moves or deletes messages. With ?progress=true it sends one report per line.
func serveTransfer(action transfer.Action) func(*request) (any, error) {
	return func(r *request) (reply any, err error) {
		chosen, err := r.selection()
		if err != nil {
			return nil, err
		}
		err = r.asClient(func(c *broker.Client) error {
			t, err := r.planTransfer(c, action, chosen)
			if err == nil {
				reply, err = r.runTransfer(action, chosen, t)
			}
			return err
		})
		return reply, err
	}
}

func (r *request) planTransfer(c *broker.Client, action transfer.Action, chosen apitypes.Selection) (*transfer.Transfer, error) {
	if r.hasWildcard(apitypes.Exchange) {
		return transfer.PlanDelayedDeletion(c, r.exchangeName(apitypes.Exchange), chosen)
	}
	return transfer.Plan(c, action, r.PathValue(apitypes.Queue), chosen)
}

// selection refuses whatever it does not know, since a misspelt dry_run or grep would cost messages.
func (r *request) selection() (s apitypes.Selection, _ error) {
	for name := range r.query {
		if _, err := strconv.ParseBool(r.query.Get(name)); name != "progress" || err != nil {
			return s, badRequest("the query may have only progress=true; all else goes in the body")
		}
	}
	body, err := r.body()
	if err != nil {
		return s, err
	}
	body.Only("all", "ids", "grep", "state", "limit", "before", "to", "dry_run")
	s = apitypes.Selection{
		All: body.Flag("all", false), IDs: body.Words("ids"), Grep: body.Text("grep"), State: body.Text("state"),
		Limit: int(body.Int("limit")), Before: body.Int("before"), To: body.Text("to"), DryRun: body.Flag("dry_run", false),
	}
	if body.Has("ids") && len(s.IDs) == 0 {
		body.Fail("ids", "is empty")
	}
	if body.Has("limit") && s.Limit < 1 {
		body.Fail("limit", "must be 1 or more")
	}
	return s, body.Err()
}

var transferActions = map[transfer.Action]string{
	transfer.Replay: "messages.replayed", transfer.Move: "messages.moved", transfer.Delete: "messages.deleted",
}

// transferEntry leaves out what was searched for, which is a part of the bodies.
func (r *request) transferEntry(action transfer.Action, chosen apitypes.Selection) audit.Entry {
	kind := apitypes.Queue
	if r.hasWildcard(apitypes.Exchange) {
		kind = apitypes.Exchange
	}
	return audit.Entry{
		Action: transferActions[action], Vhost: r.vhost(), Name: r.PathValue(kind),
		Details: audit.Details("from_exchange", kind == apitypes.Exchange, "to", chosen.To, "state", chosen.State, "all", chosen.All,
			"by_id", chosen.IDs != nil, "by_search", chosen.Grep != ""),
	}
}

func (r *request) runTransfer(action transfer.Action, chosen apitypes.Selection, t *transfer.Transfer) (_ any, err error) {
	var show func(apitypes.Transfer)
	var report apitypes.Transfer
	run := func() (_ int, err error) {
		show = func(apitypes.Transfer) {}
		if r.flag("progress") {
			send := r.sendLines()
			show = func(report apitypes.Transfer) { send(report) }
		}
		report, err = t.Run(r.Context(), show)
		return report.Count, err
	}
	if chosen.DryRun {
		_, err = run()
	} else {
		_, err = r.editor().RecordRemoval(r.transferEntry(action, chosen), run)
	}
	switch {
	case show == nil: // it could not be recorded, and so has not begun
		t.Abandon()
		return nil, err
	case r.flag("progress"):
		show(report)
		return written{}, nil
	case err != nil:
		f := r.failureOf(err)
		f.reason += "; by then at least " + strconv.Itoa(report.Count) + " of the messages had gone"
		return nil, &f
	}
	return report, nil
}
