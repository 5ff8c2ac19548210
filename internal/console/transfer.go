package console

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
)

// reportEvery spaces the reports of a transfer's progress, each of which stays in the page.
const reportEvery = 500 * time.Millisecond

// A transfer is something to do with chosen messages.
type transfer struct {
	route, Verb, Done, Meaning string
	Discards                   bool
}

var transfers = []transfer{
	{"replay", "Replay", "replayed", "Each dead letter goes back to the queue that it died in, and to no other. A parked message is made ready again.", false},
	{"move", "Move", "moved", "Each message leaves this queue as it enters the other, so none is lost or doubled.", false},
	{"delete", "Delete", "deleted", "The messages are discarded for good, and are not dead-lettered.", true},
}

type transferPage struct {
	transfer
	Vhost, Back string
	// Options narrow the dry run, and Kept is the keptField of their form.
	Options []*input
	Kept    string
	Refusal string
	// Trial is the dry run, and Action does what it has counted.
	Trial  *answer.Transfer
	Action string
	// Progress does the work while the page is being sent, so that leaving the page stops it.
	Progress iter.Seq[answer.Transfer]
}

func transferMessages(v *visit) *view {
	v.find(answer.Queue, v.queuePath())
	i := slices.IndexFunc(transfers, func(t transfer) bool { return t.route == v.query.Get("do") })
	if i < 0 {
		return v.fail(invalid("Messages can be replayed, moved or deleted."))
	}
	chosen, err := v.selection()
	if !chosen.All && chosen.IDs == nil {
		return v.fail(invalid("No message was chosen. Go back, and tick the ones to %s.", transfers[i].route))
	}
	body := &transferPage{transfer: transfers[i], Vhost: v.vhost(), Kept: v.kept(), Options: v.transferOptions(transfers[i], chosen)}
	body.Back = address("messages", "vhost", v.vhost(), "name", v.name(), "state", chosen.State, "grep", chosen.Grep)
	shown := &view{template: "transfer", Kind: "Queue " + quote(v.name()) + " in the vhost " + v.vhost(), Title: body.Verb + " " + describe(chosen), Lead: body.Meaning, Body: body}
	target := at("usagi/queues", v.vhost(), v.name(), body.route)
	switch {
	case v.err != nil, err != nil:
	case v.posted():
		body.Progress, shown.streamed = v.run(target, chosen), true
	case body.route != "move" || chosen.To != "":
		chosen.DryRun = true
		if err = v.call(http.MethodPost, target, chosen, &body.Trial); err == nil {
			body.Action = v.here("before", strconv.FormatInt(body.Trial.Started, 10))
		}
	}
	if err != nil {
		body.Refusal, shown.status = err.Error(), statusOf(err)
	}
	return shown
}

func (v *visit) selection() (chosen answer.Selection, err error) {
	chosen = answer.Selection{All: v.query.Has("all"), IDs: v.query["id"], Grep: v.query.Get("grep"), State: v.query.Get("state"), To: v.query.Get("to")}
	if v.posted() {
		if chosen.Before, err = strconv.ParseInt(v.query.Get("before"), 10, 64); err != nil {
			return chosen, invalid("A dry run must come first.")
		}
	}
	if limit := strings.TrimSpace(v.query.Get("limit")); limit != "" {
		if chosen.Limit, err = strconv.Atoi(limit); err != nil || chosen.Limit < 1 {
			return chosen, invalid("“At most” must be a whole number above 0, in digits only, or be left empty.")
		}
	}
	return chosen, nil
}

func describe(chosen answer.Selection) string {
	if chosen.IDs != nil {
		return plural(len(chosen.IDs), "chosen message")
	}
	return "the " + cmp.Or(chosen.State, answer.Ready) + " messages" + when(chosen.Grep != "", " that contain "+quote(chosen.Grep))
}

func (v *visit) transferOptions(t transfer, chosen answer.Selection) (options []*input) {
	if t.route == "move" {
		options = append(options, nameBox("to", "To the queue", chosen.To, v.names(at("queues", v.vhost()))...))
	}
	if chosen.All {
		options = append(options, &input{Kind: nameInput, Name: "limit", Label: "At most", Value: v.query.Get("limit"), Example: "all"})
	}
	return options
}

// run gives the reports of a transfer as it goes. The last is Done, whatever happens.
func (v *visit) run(target string, chosen answer.Selection) iter.Seq[answer.Transfer] {
	v.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the reports back
	return func(yield func(answer.Transfer) bool) {
		work, stop := context.WithCancel(v.r.Context())
		defer stop()
		v.r = v.r.WithContext(work)
		var (
			stream   reply
			latest   answer.Transfer
			reported time.Time
			left     bool
		)
		stream.flushed = func() {
			for reports := json.NewDecoder(&stream); ; {
				var next answer.Transfer
				if reports.Decode(&next) != nil {
					break
				}
				latest = next
			}
			if !left && !latest.Done && time.Since(reported) >= reportEvery {
				if reported, left = time.Now(), !yield(latest); left || http.NewResponseController(v.w).Flush() != nil {
					stop()
				}
			}
		}
		stream.Flush()
		err := v.send(http.MethodPost, address(target, "progress", "true"), chosen, &stream)
		if stream.Flush(); err != nil {
			latest.Error = err.Error()
		} else if !latest.Done {
			latest.Error = "It was stopped."
		}
		if latest.Done = true; !left {
			yield(latest)
		}
	}
}
