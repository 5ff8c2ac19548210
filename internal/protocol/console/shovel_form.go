package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// hiddenPassword is what the API shows for one in a URI.
const hiddenPassword = "xxxxx"

// asPublished is the destination of a shovel that names neither a queue nor an exchange.
const asPublished = "each message’s own exchange"

// topicKind is an end that is a whole topic.
const topicKind = "topic"

// An endForm has the inputs for a shovel's source or its destination.
type endForm struct {
	prefix, role                    string
	uris, password, kind, name, key *input
	// masked is the shovel's value as it is shown, and stored has its passwords too, if the user may see them.
	masked, stored map[string]any
}

func newEndForm(prefix, role string, masked, stored map[string]any, kinds ...string) *endForm {
	e := &endForm{prefix: prefix, role: role, masked: masked, stored: stored}
	kind := apitypes.Queue
	switch {
	case masked[prefix+"exchange"] != nil:
		kind = apitypes.Exchange
	case masked["src-topic"] != nil:
		kind = topicKind
	case masked != nil && masked[prefix+"queue"] == nil:
		kind = asPublished
	}
	e.uris = &input{
		Kind: nameInput, Name: prefix + "uri", Label: role + " broker", Value: strings.Join(urisOf(masked, prefix), " "), Example: "this vhost",
		Help: "For another, amqps://USER@HOST/VHOST. Of several, with spaces between them, the first that answers is used.",
	}
	e.password = &input{Kind: passwordInput, Name: prefix + passwordName, Label: role + " password", Help: when(masked != nil, "Leave it empty to keep it.")}
	e.kind = choice(prefix+"kind", role+" is a", kind, kinds...)
	e.name = &input{Kind: nameInput, Name: prefix + "name", Label: role + " name", Value: textOf(masked[prefix+kind])}
	if kind == apitypes.Exchange {
		e.name.Value = exchangeName(e.name.Value)
	}
	e.key = &input{Kind: exactInput, Name: prefix + "key", Label: role + " routing key", Value: textOf(masked[prefix+"exchange-key"])}
	return e
}

// urisOf reads one URI, or a list of them.
func urisOf(value map[string]any, prefix string) (uris []string) {
	if one, isText := value[prefix+"uri"].(string); isText {
		return []string{one}
	}
	several, _ := value[prefix+"uri"].([]any)
	for _, uri := range several {
		uris = append(uris, textOf(uri))
	}
	return uris
}

func (e *endForm) inputs() []*input { return []*input{e.uris, e.password, e.kind, e.name, e.key} }

// fields are those of a shovel's value that the inputs stand for.
func (e *endForm) fields() []string {
	return []string{e.prefix + "uri", e.prefix + "queue", e.prefix + topicKind, e.prefix + "exchange", e.prefix + "exchange-key"}
}

// addTo puts the end into the value of a shovel in a vhost.
func (e *endForm) addTo(value map[string]any, vhost string) error {
	uris, err := e.readURIs(vhost)
	value[e.prefix+"uri"] = uris
	if len(uris) == 1 {
		value[e.prefix+"uri"] = uris[0]
	}
	switch {
	case e.kind.Value == asPublished && e.name.Value != "":
		return invalid("%s is given, so choose whether that is a queue or an exchange.", e.name.Label)
	case e.kind.Value == asPublished, e.kind.Value == topicKind && e.name.Value == "" && value["src-topic"] != nil:
	case e.name.Value == "":
		return invalid("%s is missing.", e.name.Label)
	case e.kind.Value != apitypes.Exchange && e.key.Value != "":
		return invalid("%s is only for an exchange.", e.key.Label)
	default:
		value[e.prefix+e.kind.Value] = when(e.kind.Value != apitypes.Exchange || e.name.Value != defaultExchange, e.name.Value)
	}
	if key := e.prefix + "exchange-key"; e.key.Value != "" || e.masked[key] == "" { // an empty key is not the same as none
		value[key] = e.key.Value
	}
	return err
}

// readURIs restores the stored password of a URI that was left as it was shown. A typed password goes into all of them.
func (e *endForm) readURIs(vhost string) ([]string, error) {
	uris := strings.Fields(cmp.Or(e.uris.Value, "amqp:///"+url.PathEscape(vhost)))
	for i, text := range uris {
		if at := slices.Index(urisOf(e.masked, e.prefix), text); at >= 0 && at < len(urisOf(e.stored, e.prefix)) {
			uris[i] = urisOf(e.stored, e.prefix)[at]
		}
		uri, err := url.Parse(uris[i])
		if err != nil {
			continue // the API says what is wrong with it, and quotes none of it
		}
		password, _ := uri.User.Password()
		switch {
		case e.password.Value != "" && uri.User == nil:
			return nil, invalid("%s has a password but no user. Write amqp://USER@HOST.", e.uris.Label)
		case e.password.Value != "":
			uri.User = url.UserPassword(uri.User.Username(), e.password.Value)
			uris[i] = uri.String()
		case password == hiddenPassword:
			return nil, invalid("%s is needed again. It is kept only for the same address, and for an administrator or whoever gave it.", e.password.Label)
		}
		if uri.Query().Get(passwordName) == hiddenPassword {
			return nil, invalid("%s: write the password of its key in place of %s.", e.uris.Label, hiddenPassword)
		}
	}
	return uris, nil
}

// editShovel adds one, if the address names none.
func editShovel(v *visit) *view {
	vhost, name := v.vhostChoice(), nameBox("name", "Name", v.name())
	f := form{title: "New shovel", Inputs: []*input{vhost, name}, Cancel: address("shovels", "vhost", v.scope())}
	var masked, stored map[string]any
	if v.name() != "" {
		f.title, f.Inputs = "Edit the shovel "+quote(v.name()), nil
		masked, _ = find[apitypes.ShovelInfo](v, "shovel", apiPath("shovels/vhost", v.vhost(), v.name())).Value.(map[string]any)
		stored, _ = find[apitypes.Parameter](v, "shovel", apiPath("parameters/shovel", v.vhost(), v.name())).Value.(map[string]any)
	}
	source := newEndForm("src-", "Source", masked, stored, apitypes.Queue, apitypes.Exchange, topicKind)
	source.kind.Help, source.key.Help = "A queue’s messages are moved. Those of a stream, which counts as a queue, or of an exchange or a topic are copied.", "Only for an exchange: what to bind with."
	destination := newEndForm("dest-", "Destination", masked, stored, apitypes.Queue, apitypes.Exchange, topicKind, asPublished)
	destination.kind.Help = "A topic is copied to a topic, partition by partition. With no name, that has the source’s."
	destination.key.Help = "Only for an exchange. If it is empty, each message keeps its own."
	rest := maps.Clone(masked)
	own := slices.Concat(source.fields(), destination.fields())
	maps.DeleteFunc(rest, func(field string, _ any) bool { return slices.Contains(own, field) })
	others := argumentsBox("others", "Other fields", "src-prefetch-count = 100\nsrc-delete-after = queue-length", rest)
	f.Inputs = slices.Concat(f.Inputs, source.inputs(), destination.inputs(), []*input{others})
	f.headline = func(apitypes.Change) string {
		return "The shovel starts at once, with your permissions at an end that is on this broker."
	}
	return v.showForm(v.confirmed(f, "Save", func() (request, error) {
		path, value := apiPath("parameters/shovel", vhost.Value, name.Value), map[string]any{}
		typed, err := others.arguments()
		for field, text := range typed {
			value[field] = text
			if slices.Contains(own, field) {
				err = invalid("%s: %s has a field of its own, above.", others.Label, field)
			}
		}
		err = cmp.Or(err, source.addTo(value, vhost.Value), destination.addTo(value, vhost.Value), v.checkNew("shovel", path))
		return request{http.MethodPut, path, jsonBody{"value": value}}, err
	}, func() (string, string) { return f.Cancel, "Saved the shovel " + quote(name.Value) + "." }))
}
