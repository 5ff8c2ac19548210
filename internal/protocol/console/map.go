package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// What a map leaves out, it folds into a box that says how many more there are.
const (
	mapExchanges = 12  // on one page of a vhost's map
	mapBoxes     = 100 // after which no more exchanges are followed
	fewBindings  = 6   // of an exchange in passing
	manyBindings = 30  // of the one in focus
)

type mapPage struct {
	Map   *drawing
	Pager pager
	Vhost string
	Find  *input
	Kept  string
}

// A mapBuilder reads part of a vhost into a graph.
type mapBuilder struct {
	*visit
	graph
	followed, followedBack map[*box]bool // the boxes whose ways out, and whose ways in, have been added
}

func (v *visit) newMapBuilder() *mapBuilder {
	return &mapBuilder{visit: v, followed: map[*box]bool{}, followedBack: map[*box]bool{}}
}

func showMap(v *visit) *view {
	if v.seesNoVhost() {
		return v.withoutVhost("Map", "queues or exchanges")
	}
	s, body := v.newMapBuilder(), &mapPage{Vhost: v.vhost(), Kept: withParameters(nil, []string{"vhost", v.vhost()}).Encode()}
	body.Find = nameBox("find", "Queue or exchange", v.query.Get("find"), slices.Concat(v.names(apiPath("exchanges", v.vhost())), v.names(apiPath("queues", v.vhost())))...)
	shown := &view{template: "map", vhost: v.vhost(), Kind: "In the vhost " + v.vhost(), Title: "Map", Body: body}
	if wanted := body.Find.Value; wanted != "" {
		body.Find.take(wanted)
		kind := cmp.Or(when(lookUp[named](v, v.exchangePath(body.Find.Value)) != nil, apitypes.Exchange), apitypes.Queue)
		return v.redirect(address("map", "vhost", v.vhost(), kind, body.Find.Value))
	}
	start := v.query.Get("exchange") // of a route
	if kind, name := v.destination(); name != "" {
		focus := s.box(kind, name)
		focus.Focus, focus.Address = true, addressOf(kind, v.vhost(), name)
		s.followBack(focus, manyBindings)
		s.follow(focus, manyBindings)
		shown.Title = "Map of " + quote(name)
		shown.Actions = []link{{Label: "Whole vhost", Address: address("map", "vhost", v.vhost())}}
		if focus.Missing {
			focus.Address, start = "", ""
		} else {
			shown.Actions = append(shown.Actions, link{Label: "Open the " + kind, Address: focus.Address})
		}
	} else {
		body.Pager = s.everything()
		shown.Actions = []link{{Label: "Add a binding", Address: address("bind", "vhost", v.vhost())}}
	}
	shown.Actions = append(shown.Actions, link{Label: "Light up a route", Class: "primary", Address: address("explain", "vhost", v.vhost(), "exchange", start)})
	body.Map = s.draw()
	return shown
}

// everything maps one page of the exchanges. It leaves out the built-in ones that nothing uses.
func (s *mapBuilder) everything() (p pager) {
	number, _ := strconv.Atoi(s.query.Get("page"))
	list := apiPath("exchanges", s.vhost())
	own := readPageOrLast[named](s.visit, list, []string{"columns", "name", "name", `^(?!amq\.).`, "use_regex", "true", "page_size", strconv.Itoa(mapExchanges)}, number)
	if own.Pages > 1 {
		p = s.pager("", own.Page, mapExchanges, len(own.Items), own.Page < own.Pages)
		p.Range = "Exchanges " + p.Range + " of " + formatCount(float64(own.Matches))
	}
	if own.Page <= 1 {
		builtIn := firstOf[named](s.visit, list, maxNames, "columns", "name", "name", `^amq\.`, "use_regex", "true").Items
		own.Items = append(own.Items, slices.DeleteFunc(builtIn, func(x named) bool {
			return s.countOf(s.exchangePath(x.Name)+"/bindings/source") == 0 && s.countOf(s.dependentsPath(x.Name)) == 0
		})...)
	}
	for _, x := range own.Items {
		s.follow(s.box(apitypes.Exchange, x.Name), max(fewBindings, manyBindings/len(own.Items)))
	}
	for _, x := range own.Items {
		s.addDependents(s.box(apitypes.Exchange, x.Name), fewBindings)
	}
	if queues := s.countOf(apiPath("queues", s.vhost())); queues > 0 && s.boxes == nil {
		s.follow(s.box(apitypes.Exchange, ""), manyBindings)
	} else if queues > 0 && own.Page <= 1 {
		s.fold(s.box(apitypes.Exchange, ""), "every queue, by its name", address("queues", "vhost", s.vhost()))
	}
	return p
}

// box returns the box of a queue or an exchange. It reads the object from the API when it first adds the box.
func (s *mapBuilder) box(kind, name string) *box {
	b, added := s.add(kind, exchangeName(name))
	if !added {
		return b
	}
	b.Address = address("map", "vhost", s.vhost(), kind, b.Name)
	describe := s.describeExchange
	if kind == apitypes.Queue {
		describe = s.describeQueue
	}
	if !describe(b) {
		b.Note, b.Missing = "no such "+kind, true
	}
	return b
}

// A subject is what the map needs to know of a queue or an exchange.
type subject struct {
	exchangeType, exchangePolicy string
	arguments, queuePolicy       apitypes.Table
}

var (
	mappedQueueColumns = columnsOf(func(q *apitypes.QueueInfo) []any {
		return []any{&q.Type, &q.State, &q.Messages, &q.Scheduled, &q.Parked, &q.Consumers, &q.Arguments, &q.EffectivePolicy}
	})
	mappedExchangeColumns = columnsOf(func(x *apitypes.ExchangeInfo) []any { return []any{&x.Type, &x.Arguments, &x.Policy} })
)

func (s *mapBuilder) describeQueue(b *box) (exists bool) {
	q := lookUp[apitypes.QueueInfo](s.visit, address(apiPath("queues", s.vhost(), b.Name), "columns", mappedQueueColumns))
	switch {
	case q == nil:
		return false
	case isUnavailable(q.State):
		b.Note = unavailableWords[q.State]
	case q.Type == "stream": // its readers may be Kafka's, which are not counted
		b.Note = "stream · " + english.Plural(int(q.Stored()), "message", "")
	default:
		b.Note = english.Plural(int(q.Stored()), "message", "") + " · " + english.Plural(q.Consumers, "consumer", "")
	}
	b.subject = subject{arguments: q.Arguments, queuePolicy: q.EffectivePolicy}
	return true
}

func (s *mapBuilder) describeExchange(b *box) (exists bool) {
	x := lookUp[apitypes.ExchangeInfo](s.visit, address(s.exchangePath(b.Name), "columns", mappedExchangeColumns))
	if x != nil {
		b.Note, b.subject = x.Type+" exchange", subject{exchangeType: x.Type, exchangePolicy: x.Policy, arguments: x.Arguments}
	}
	return x != nil
}

// follow adds the ways out of a box, and of the exchanges that they lead to.
func (s *mapBuilder) follow(from *box, most int) {
	if s.followed[from] || from.Missing {
		return
	}
	s.followed[from] = true
	if len(s.boxes) > mapBoxes {
		most = 1
	}
	if from.Kind == apitypes.Exchange {
		s.addBindings(from, most)
	}
	if target, has := s.fallback(from); has {
		s.addFallback(from, target)
	}
	for _, a := range from.out {
		if a.to.Kind == apitypes.Exchange && len(s.boxes) <= mapBoxes {
			s.follow(a.to, fewBindings)
		}
	}
}

// addBindings adds the first of an exchange's to those that it has already, and folds the rest.
func (s *mapBuilder) addBindings(from *box, most int) {
	found := firstOf[apitypes.BindingInfo](s.visit, s.exchangePath(from.Name)+"/bindings/source", strconv.Itoa(most+1))
	if from.subject.exchangeType == partitionedType { // they are all alike
		if more := found.Total - from.bindings; more > 0 {
			s.fold(from, english.Plural(more, when(from.bindings > 0, "more ")+"partition", ""), addressOf("topic", s.vhost(), from.Name))
		}
		return
	}
	if found.Total > most+1 { // one more takes no more room than its fold would
		found.Items = found.Items[:most]
	}
	for _, b := range found.Items {
		s.bind(from, s.box(b.DestinationType, b.Destination), b.Key, b.Arguments)
	}
	if more := found.Total - from.bindings; more > 0 {
		s.fold(from, english.Plural(more, "more binding", ""), addressOf("exchange", s.vhost(), from.Name))
	}
}

// fallback returns a queue's dead-letter exchange, or an exchange's alternate exchange.
func (s *mapBuilder) fallback(b *box) (exchange string, has bool) {
	key, prefix, policy := "dead-letter-exchange", "x-", b.subject.queuePolicy
	if b.Kind == apitypes.Exchange {
		key, prefix, policy = "alternate-exchange", "", s.definitionOf(b.subject.exchangePolicy)
	}
	exchange, has = b.subject.arguments[prefix+key].(string)
	if !has {
		exchange, has = policy[key].(string)
	}
	return exchange, has
}

const alternateLabel = "if nothing matches"

// followBack adds the bindings that lead to a box, what falls back on it, and the same for where those come from.
func (s *mapBuilder) followBack(to *box, most int) {
	if s.followedBack[to] {
		return
	}
	s.followedBack[to] = true
	if !to.Missing {
		s.addBindingsTo(to, most)
	}
	if to.Kind == apitypes.Queue || to.Name != defaultExchange || to.Focus { // that one leads to every queue
		s.addDependents(to, most)
	}
	for _, a := range to.in {
		if a.from.Kind == apitypes.Exchange && len(s.boxes) <= mapBoxes/2 {
			s.followBack(a.from, fewBindings)
		}
	}
}

func (s *mapBuilder) addBindingsTo(to *box, most int) {
	list := apiPath(to.Kind+"s", s.vhost(), to.Name) + "/bindings" + when(to.Kind == apitypes.Exchange, "/destination")
	found := firstOf[apitypes.BindingInfo](s.visit, list, strconv.Itoa(most))
	for _, b := range found.Items {
		s.bind(s.box(apitypes.Exchange, b.Source), to, b.Key, b.Arguments)
	}
	if more := found.Total - len(found.Items); more > 0 {
		s.connect(s.folded(english.Plural(more, "more binding", ""), addressOf(to.Kind, s.vhost(), to.Name)), to, "")
	}
}

func (s *mapBuilder) dependentsPath(exchange string) string {
	return apiPath("usagi/exchanges", s.vhost(), exchange, "dependents")
}

// addDependents adds the queues whose dead-letter exchange a box is, and the exchanges whose alternate it is. For a queue
// they are those that send it their dead letters by the default exchange.
func (s *mapBuilder) addDependents(to *box, most int) {
	exchange, key := to.Name, ""
	if to.Kind == apitypes.Queue {
		exchange, key = defaultExchange, to.Name
	}
	found := firstOf[apitypes.Dependent](s.visit, s.dependentsPath(exchange), strconv.Itoa(most), "routing_key", key)
	for _, d := range found.Items {
		s.addFallback(s.box(d.Kind, d.Name), exchange)
	}
	if more := found.Total - len(found.Items); more > 0 {
		s.connect(s.folded(formatCount(float64(more))+" more that fall back on it", when(!to.Missing, addressOf(to.Kind, s.vhost(), to.Name))), to, "").Fallback = true
	}
}

// addFallback draws the way from a queue to its dead-letter exchange, or from an exchange to its alternate.
func (s *mapBuilder) addFallback(from *box, exchange string) {
	kind, name, label := apitypes.Exchange, exchange, cmp.Or(when(from.Kind == apitypes.Exchange, alternateLabel), "dead letters")
	key := cmp.Or(from.subject.arguments["x-dead-letter-routing-key"], from.subject.queuePolicy["dead-letter-routing-key"])
	if from.Kind == apitypes.Queue && exchangeName(exchange) == defaultExchange && textOf(key) != "" { // which names the queue
		kind, name = apitypes.Queue, textOf(key)
	}
	s.connect(from, s.box(kind, name), label).Fallback = true
}

// bind adds a binding, unless it is there already.
func (s *mapBuilder) bind(from, to *box, key string, arguments apitypes.Table) *arrow {
	parts := []string{key}
	for _, c := range entriesOf(arguments) {
		parts = append(parts, c.Label+"="+c.Text)
	}
	known := len(s.arrows)
	a := s.connect(from, to, strings.TrimSpace(strings.Join(parts, " ")))
	from.bindings += len(s.arrows) - known
	return a
}

// mapRoute lights up where a message would go, among a few of the ways that it would not.
func (v *visit) mapRoute(hops []hop, route *apitypes.Explanation) *drawing {
	s := v.newMapBuilder()
	hops = hops[:min(len(hops), mapBoxes)]
	for _, h := range hops {
		from := s.box(apitypes.Exchange, h.Exchange)
		from.Lit, from.bindings = true, h.More
		for _, b := range h.Matches {
			s.bind(from, s.box(b.DestinationType, b.Destination), b.Key, decodeTable(b.Arguments)).light()
		}
		if h.More > 0 {
			s.fold(from, formatCount(float64(h.More))+" more that match", addressOf("exchange", v.vhost(), from.Name)).light()
		}
		if h.Alternate != "" {
			a := s.connect(from, s.box(apitypes.Exchange, h.Alternate), alternateLabel)
			a.light()
			a.Fallback = true
		}
	}
	for _, near := range route.Nearest {
		s.bind(s.box(apitypes.Exchange, near.Source), s.box(near.DestinationType, near.Destination), near.Key, decodeTable(near.Arguments)).Near = true
	}
	for _, h := range hops {
		if from := s.box(apitypes.Exchange, h.Exchange); h.More == 0 && h.Exchange != "" && len(s.boxes) <= mapBoxes {
			s.addBindings(from, fewBindings)
		} else if more := h.Bindings - from.bindings; more > 0 {
			s.fold(from, english.Plural(more, "other binding", ""), addressOf("exchange", v.vhost(), from.Name))
		}
	}
	return s.draw()
}
