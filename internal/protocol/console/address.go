package console

import (
	"cmp"
	"maps"
	"net/url"
	"strings"
)

// keptField carries a page's query through a search form. It is encoded twice, since a browser
// alters the control characters in a field.
const keptField = "kept"

// A link is a label and where it leads.
type link struct {
	Label, Address string
	Note           string // a count, beside the label
	Class          string
	Current        bool
}

// address adds pairs of a name and a value to a path, but for the values that are empty.
func address(path string, pairs ...string) string { return join(path, changed(nil, pairs)) }

// addressOf is a page about something in a vhost.
func addressOf(page, vhost, name string) string { return address(page, "vhost", vhost, "name", name) }

func changed(query url.Values, pairs []string) url.Values {
	result := url.Values{}
	maps.Copy(result, query)
	for i := 0; i < len(pairs); i += 2 {
		result.Set(pairs[i], pairs[i+1])
		if pairs[i+1] == "" {
			result.Del(pairs[i])
		}
	}
	return result
}

func join(path string, query url.Values) string {
	return strings.TrimSuffix(cmp.Or(path, "./")+"?"+query.Encode(), "?")
}

// here is the page's own address, with some parameters changed.
func (v *visit) here(pairs ...string) string { return join(v.path, changed(v.query, pairs)) }

// about is another page about the same thing.
func (v *visit) about(page string) string { return addressOf(page, v.vhost(), v.name()) }

// kept is the value of a search form's keptField: the query, with some parameters changed.
func (v *visit) kept(pairs ...string) string { return changed(v.query, pairs).Encode() }

// searched is the address that a search form has asked for.
func (v *visit) searched() string {
	query, _ := url.ParseQuery(v.query.Get(keptField))
	for name, values := range v.query {
		if len(values) == 1 {
			values[0] = original(values[0], query.Get(name))
		}
		query[name] = values
	}
	maps.DeleteFunc(query, func(name string, values []string) bool { return name == keptField || values[0] == "" })
	return join(v.path, query)
}

// at is a path of the API, with some names after it.
func at(path string, names ...string) string {
	for _, name := range names {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// defaultExchange stands for the exchange with no name, here as in the API's paths.
const defaultExchange = "amq.default"

func exchangeName(name string) string { return cmp.Or(name, defaultExchange) }
