package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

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

// transferMessages acts on those of a queue or, with kind=exchange, of an x-delayed-message exchange.
func transferMessages(v *visit) *view {
	kind, holder, list := apitypes.Queue, v.queuePath(), "messages"
	chosen := apitypes.Selection{All: v.query.Has("all"), IDs: v.query["id"], Grep: v.query.Get("grep"), State: v.query.Get("state")}
	if v.query.Get("kind") == apitypes.Exchange {
		kind, holder, list, chosen.State = apitypes.Exchange, v.exchangePath(v.name()), "delayed", apitypes.Scheduled
	}
	find[named](v, kind, holder)
	i := slices.IndexFunc(transfers, func(t transfer) bool { return t.route == v.query.Get("do") })
	if i < 0 {
		return v.fail(invalid("Messages can be replayed, moved or deleted."))
	}
	t := transfers[i]
	if !chosen.All && chosen.IDs == nil {
		return v.fail(invalid("No message was chosen. Go back, and tick the ones to %s.", t.route))
	}
	place := "the " + kind + " " + quote(v.name()) + " in the vhost " + v.vhost()
	work := &job{transfer: t, title: t.Verb + " " + describe(chosen), place: place, target: apiPath("usagi/"+holder, t.route), back: v.messagesAgain(list, chosen)}
	f := form{title: work.title, Button: "Preview", Cancel: work.back, previewFirst: true}
	to, limit := nameBox("to", "To the queue", ""), &input{Kind: nameInput, Name: "limit", Label: "At most", Example: "all"}
	if t.route == "move" {
		to.Options = slices.DeleteFunc(v.names(apiPath("queues", v.vhost())), func(name string) bool { return name == v.name() })
		f.Inputs = append(f.Inputs, to)
	}
	if chosen.All {
		f.Inputs = append(f.Inputs, limit)
	}
	readInputs := func() (err error) {
		chosen.To = to.Value
		if limit.Value != "" {
			chosen.Limit, err = limit.count()
		}
		return err
	}
	f.preview = func() (*preview, error) {
		if err := readInputs(); err != nil {
			return nil, err
		}
		return v.previewTransfer(t, work.target, chosen)
	}
	f.submit = func() (_, _ string, err error) {
		chosen.Before, err = strconv.ParseInt(v.confirmedDryRun(), 10, 64)
		if err := cmp.Or(err, readInputs()); err != nil {
			return "", "", err
		}
		id, err := v.startJob(work, chosen)
		return address("progress", "job", id), "", err
	}
	shown := v.showForm(f)
	if shown != nil {
		shown.Kind, shown.Lead = "In "+place, t.Meaning
	}
	return shown
}

// messagesAgain is the page of messages from which the user came, with its search.
func (v *visit) messagesAgain(page string, chosen apitypes.Selection) string {
	if query, _ := url.ParseQuery(v.query.Get("back")); len(query) > 0 {
		return join(page, query)
	}
	return address(page, "vhost", v.vhost(), "name", v.name(), "state", chosen.State, "grep", chosen.Grep)
}

func (v *visit) previewTransfer(t transfer, target string, chosen apitypes.Selection) (*preview, error) {
	var found apitypes.Transfer
	chosen.DryRun = true
	if err := v.call(http.MethodPost, target, chosen, &found); err != nil {
		return nil, err
	}
	messages := english.Plural(found.Count, "message", "")
	return &preview{
		Figure: messages + " would be " + t.Done + ".", Shares: sharesOf(found), Lines: []string{"This was a dry run, which changed nothing. Later arrivals will be left alone."},
		Button: when(found.Count > 0, t.Verb+" "+messages), Danger: t.Discards, dryRun: strconv.FormatInt(found.Started, 10),
	}, nil
}

func describe(chosen apitypes.Selection) string {
	if chosen.IDs != nil {
		return english.Plural(len(chosen.IDs), "chosen message", "")
	}
	return "the " + cmp.Or(chosen.State, apitypes.Ready) + " messages" + when(chosen.Grep != "", " that contain "+quote(chosen.Grep))
}

// sharesOf says where the messages go, and why some stay.
func sharesOf(t apitypes.Transfer) (shares []cell) {
	for _, s := range t.Targets {
		shares = append(shares, cell{Label: formatCount(float64(s.Count)), Text: "to " + s.Queue})
	}
	for _, s := range t.Skipped {
		shares = append(shares, cell{Label: formatCount(float64(s.Count)), Text: s.Reason, Marks: []mark{{"left here", "warning"}}})
	}
	return shares
}
