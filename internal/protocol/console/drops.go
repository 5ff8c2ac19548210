package console

import (
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

type dropsPage struct {
	Causes     []link
	Drops      []dropsRow
	Unexamined []apitypes.Omission
	Narrowed   bool
	ManyVhosts bool
	Pager      pager
}

type dropsRow struct {
	apitypes.Drops
	Samples []sampleRow
	Address string // of its place, unless that is gone
}

type sampleRow struct {
	apitypes.Drop
	Headers, Address string
}

func rowOf(d apitypes.Drops) dropsRow {
	row := dropsRow{Drops: d}
	if d.Kind != "" && d.Cause != drops.QueueDeleted.String() && d.Cause != drops.NodeLost.String() {
		row.Address = addressOf(d.Kind, d.Vhost, exchangeName(d.Name))
	}
	for _, s := range d.Recent {
		sample := sampleRow{Drop: s}
		if s.Explain != nil {
			sample.Headers, sample.Address = shorten(string(s.Explain.Properties["headers"]), 48), explanationAddress(d.Vhost, s.Explain)
		}
		row.Samples = append(row.Samples, sample)
	}
	return row
}

func showDrops(v *visit) *view {
	if v.isWithheld(v.scope()) {
		return v.withoutVhost("Drops", "drops")
	}
	cause, kind := v.query.Get("cause"), v.query.Get("kind")
	number, _ := strconv.Atoi(v.query.Get("page"))
	number = min(max(number, 1), math.MaxInt32/pageSize)
	body := dropsPage{Narrowed: cause != "" || kind != "" || number > 1, ManyVhosts: v.scope() == "" && len(v.vhosts) > 1}
	found := v.drops(v.scoped("usagi/drops"), cause, kind, (number-1)*pageSize, pageSize+1)
	body.Unexamined = found.Unexamined
	for _, d := range found.Drops {
		body.Drops = append(body.Drops, rowOf(d))
	}
	if more := len(body.Drops) > pageSize; more || number > 1 {
		body.Drops = body.Drops[:min(len(body.Drops), pageSize)]
		body.Pager = v.pager("", number, pageSize, len(body.Drops), more)
	}
	body.Causes = []link{{Label: "all causes", Address: v.here("cause", "", "page", ""), Current: cause == ""}}
	for _, c := range drops.Names() {
		body.Causes = append(body.Causes, link{Label: words(c), Address: v.here("cause", c, "page", ""), Current: c == cause})
	}
	shown := &view{
		template: "drops", Title: "Drops", Live: true, Body: body,
		Lead: "The messages that were discarded since the node started, by cause and place. What a stream’s retention removes is not counted.",
	}
	if kind != "" {
		shown.Lead = "The messages that were discarded at the " + kind + " " + quote(v.name()) + " since the node started."
		shown.Actions = []link{{Label: "All places", Address: v.here("kind", "", "name", "", "page", "")}}
	}
	return shown
}

// drops reads a page of drops. With a kind, it reads only those of the page's queue or exchange.
func (v *visit) drops(path, cause, kind string, offset, limit int) (found apitypes.DropReport) {
	query := withParameters(nil, []string{"cause", cause, "kind", kind, "offset", strconv.Itoa(offset), "limit", strconv.Itoa(limit), "unexamined", "true"})
	if kind != "" {
		query.Set("name", when(v.name() != defaultExchange, v.name()))
	}
	v.read(join(path, query), &found)
	return found
}

func (v *visit) dropsPanel(kind string) panel {
	p := panel{Title: "Drops", Empty: "No message has been discarded here since the node started."}
	found := v.drops(apiPath("usagi/drops", v.vhost()), "", kind, 0, int(drops.Causes))
	if slices.ContainsFunc(found.Unexamined, func(o apitypes.Omission) bool { return o.What == "nodes" }) {
		p.Empty = "No message has been discarded here by the nodes that answer. Some do not."
	}
	for _, d := range found.Drops {
		p.Facts = append(p.Facts, cell{
			Label: words(d.Cause), Text: english.Plural(int(d.Count), "message", "") + when(d.Estimated, " when last seen"), Note: "the last " + formatAgo(d.Last),
			Address: address("drops", "vhost", d.Vhost, "kind", kind, "name", v.name(), "cause", d.Cause),
		})
	}
	return p
}
