package console

import (
	"math"
	"strconv"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/drops"
)

type dropsPage struct {
	Causes     []link
	Drops      []answer.Drops
	Narrowed   bool
	ManyVhosts bool
	Pager      pager
}

func showDrops(v *visit) *view {
	cause, kind := v.query.Get("cause"), v.query.Get("kind")
	number, _ := strconv.Atoi(v.query.Get("page"))
	number = min(max(number, 1), math.MaxInt32/pageSize)
	body := dropsPage{Narrowed: cause != "" || kind != "" || number > 1, ManyVhosts: v.scope() == "" && len(v.vhosts) > 1}
	body.Drops = v.drops(cause, kind, (number-1)*pageSize, pageSize+1)
	if more := len(body.Drops) > pageSize; more || number > 1 {
		body.Drops = body.Drops[:min(len(body.Drops), pageSize)]
		body.Pager = v.pager("", number, pageSize, len(body.Drops), more)
	}
	body.Causes = []link{{Label: "all causes", Address: v.here("cause", "", "page", ""), Current: cause == ""}}
	for _, c := range drops.Names() {
		body.Causes = append(body.Causes, link{Label: words(c), Address: v.here("cause", c, "page", ""), Current: c == cause})
	}
	shown := &view{template: "drops", Title: "Drops", Live: true, Body: body, Lead: "Every message that was discarded since the node started, by cause and place."}
	if kind != "" {
		shown.Lead = "The messages that were discarded at the " + kind + " " + quote(v.name()) + " since the node started."
		shown.Actions = []link{{Label: "All places", Address: v.here("kind", "", "name", "", "page", "")}}
	}
	return shown
}

// drops keeps to the page's object, if it is given that object's kind.
func (v *visit) drops(cause, kind string, offset, limit int) (found []answer.Drops) {
	query := changed(nil, []string{"cause", cause, "kind", kind, "offset", strconv.Itoa(offset), "limit", strconv.Itoa(limit)})
	if kind != "" {
		query.Set("name", when(v.name() != defaultExchange, v.name()))
	}
	v.read(join(v.scoped("usagi/drops"), query), &found)
	return found
}

func (v *visit) dropsPanel(kind string) panel {
	p := panel{Title: "Drops", Empty: "No message has been discarded here since the node started."}
	for _, d := range v.drops("", kind, 0, int(drops.Causes)) {
		p.Facts = append(p.Facts, cell{
			Label: words(d.Cause), Text: plural(int(d.Count), "message"), Note: "the last " + formatAgo(d.Last),
			Address: address("drops", "vhost", d.Vhost, "kind", kind, "name", v.name(), "cause", d.Cause),
		})
	}
	return p
}
