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

// address adds a query to a path, from pairs of a name and a value. It leaves out the values that are empty.
func address(path string, pairs ...string) string { return join(path, withParameters(nil, pairs)) }

// addressOf returns the address of a page about something in a vhost.
func addressOf(page, vhost, name string) string { return address(page, "vhost", vhost, "name", name) }

func withParameters(query url.Values, pairs []string) url.Values {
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

// here returns the page's own address, with some parameters changed.
func (v *visit) here(pairs ...string) string { return join(v.path, withParameters(v.query, pairs)) }

// about returns the address of another page about the same queue, exchange or topic.
func (v *visit) about(page string) string { return addressOf(page, v.vhost(), v.name()) }

// kept returns the value for a search form's keptField: the query, with some parameters changed.
func (v *visit) kept(pairs ...string) string { return withParameters(v.query, pairs).Encode() }

// searched returns the address that a search form has asked for.
func (v *visit) searched() string {
	query, _ := url.ParseQuery(v.query.Get(keptField))
	for name, values := range v.query {
		if len(values) == 1 {
			values[0] = unescaped(values[0], query.Get(name))
		}
		query[name] = values
	}
	maps.DeleteFunc(query, func(name string, values []string) bool { return name == keptField || values[0] == "" })
	return join(v.path, query)
}

// apiPath appends some names to a path of the API, each escaped as one segment.
func apiPath(path string, names ...string) string {
	for _, name := range names {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// defaultExchange stands for the exchange with no name, here as in the API's paths.
const defaultExchange = "amq.default"

func exchangeName(name string) string { return cmp.Or(name, defaultExchange) }
