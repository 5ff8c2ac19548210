package config

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/erlterm"
)

// A termReader turns a term into the values that its key would have in rabbitmq.conf, of which there may be none. Keys that
// share a term each read their own part of it. No error quotes the term.
type termReader func(erlterm.Term) ([]termValue, error)

type termValue struct {
	item string // what a final * in the key stands for
	text string
}

// A termText reads a term that is one value.
type termText func(erlterm.Term) (string, error)

var (
	errNotProperties = errors.New("this must be a list of the form [{name, value}]")
	errNotList       = errors.New("this must be a list, in [ and ]")
	errTwice         = errors.New("this is given twice, with different values: keep one")
)

// readTerm takes a key that names no reader for a plain value or, if its name ends in *, for a list of them.
func (k *key) readTerm(t erlterm.Term) ([]termValue, error) {
	switch {
	case k.fromTerm != nil:
		return k.fromTerm(t)
	case strings.HasSuffix(k.name, ".*"):
		return each(plain)(t)
	}
	return single(plain)(t)
}

func plain(t erlterm.Term) (string, error) {
	switch name, _, _ := t.Property(); {
	case t.Kind == erlterm.Atom || t.Kind == erlterm.String || t.Kind == erlterm.Number || t.IsEmptyList():
		return t.Text, nil
	case name == "encrypted":
		return "", errEncrypted
	}
	return "", errors.New("this must be one value, such as a number, an atom or a string")
}

// single reads one value. The atom undefined leaves the default.
func single(read termText) termReader {
	return func(t erlterm.Term) ([]termValue, error) {
		if t.IsAtom("undefined") {
			return nil, nil
		}
		text, err := read(t)
		return []termValue{{text: text}}, err
	}
}

// unlessNone is for a plain value whose default is the atom none.
func unlessNone(t erlterm.Term) ([]termValue, error) {
	if t.IsAtom(None) {
		return nil, nil
	}
	return single(plain)(t)
}

// each reads a list into numbered keys, which sort in its order.
func each(read termText) termReader {
	return func(t erlterm.Term) (values []termValue, _ error) {
		if t.Kind != erlterm.List {
			return nil, errNotList
		}
		for i, item := range t.Items {
			text, err := read(item)
			if err != nil {
				return nil, err
			}
			values = append(values, termValue{fmt.Sprintf("%06d", i+1), text})
		}
		return values, nil
	}
}

// eachTrue reads a list of names into keys of the form key.NAME = true.
func eachTrue(t erlterm.Term) ([]termValue, error) {
	values, err := each(plain)(t)
	for i, v := range values {
		values[i] = termValue{v.text, "true"}
	}
	return values, err
}

// joined reads a list into one value, with commas.
func joined(t erlterm.Term) ([]termValue, error) {
	values, err := each(plain)(t)
	var texts []string
	for _, v := range values {
		texts = append(texts, v.text)
	}
	return []termValue{{text: strings.Join(texts, ",")}}, err
}

func alwaysNone(erlterm.Term) ([]termValue, error) { return []termValue{{text: None}}, nil }

func noneIfEmpty(t erlterm.Term) ([]termValue, error) {
	if !t.IsEmptyList() {
		return nil, nil
	}
	return alwaysNone(t)
}

// item reads one of the n values of a tuple or a list, whose form is shown in an error.
func item(i, n int, form string) termReader {
	return func(t erlterm.Term) ([]termValue, error) {
		if len(t.Items) != n {
			return nil, errors.New("this must be of the form " + form)
		}
		return single(plain)(t.Items[i])
	}
}

// untagged is the tag of a plain value.
const untagged = ""

// tagged reads the value of {tag, value} if it has one of its own tags, and leaves the others to another key.
func tagged(own, others []string) termReader {
	return func(t erlterm.Term) ([]termValue, error) {
		tag := untagged
		if name, value, ok := t.Property(); ok && t.Kind == erlterm.Tuple {
			tag, t = name, value
		}
		switch {
		case slices.Contains(own, tag):
			return single(plain)(t)
		case slices.Contains(others, tag):
			return nil, nil
		}
		tags := slices.DeleteFunc(slices.Concat(own, others), func(tag string) bool { return tag == untagged })
		return nil, fmt.Errorf("this must be a value alone, or {%s, value}", strings.Join(tags, ", value} or {"))
	}
}

// The tags of the two thresholds.
var (
	relativeMemory, absoluteMemory = []string{untagged, "relative"}, []string{"absolute"}
	absoluteDisk, relativeDisk     = []string{untagged, "absolute"}, []string{"mem_relative"}
)

// ipTerm takes a string, or a tuple of four bytes or of eight groups.
func ipTerm(t erlterm.Term) (string, error) {
	if t.Kind != erlterm.Tuple {
		return plain(t)
	}
	var bytes []byte
	for _, part := range t.Items {
		if n, err := strconv.ParseUint(part.Text, 10, 16); err == nil && len(t.Items) == 8 {
			bytes = binary.BigEndian.AppendUint16(bytes, uint16(n))
		} else if err == nil && len(t.Items) == 4 && n <= 255 {
			bytes = append(bytes, byte(n))
		} else {
			return "", errors.New("this is not an IP address, such as {127,0,0,1}")
		}
	}
	address, _ := netip.AddrFromSlice(bytes) // the key refuses the zero address of {}
	return address.String(), nil
}

// listenerTerm takes a port, {address, port} or {address, port, family}.
func listenerTerm(t erlterm.Term) (string, error) {
	if t.Kind != erlterm.Tuple || len(t.Items) < 2 {
		return plain(t)
	}
	host, err := ipTerm(t.Items[0])
	if host == "auto" {
		host = ""
	}
	return host + ":" + t.Items[1].Text, err
}

// tagsTerm gives no tag for an empty list, where no key at all would give the default.
func tagsTerm(t erlterm.Term) ([]termValue, error) {
	if t.IsEmptyList() {
		return []termValue{{"administrator", "false"}}, nil
	}
	return eachTrue(t)
}

// timeoutTerm takes undefined and false for no timeout.
func timeoutTerm(t erlterm.Term) ([]termValue, error) {
	if t.IsAtom("undefined") || t.IsAtom("false") {
		t.Text = "infinity"
	}
	return single(plain)(t)
}

// nodesTerm takes {nodes, type} or the nodes alone.
func nodesTerm(t erlterm.Term) ([]termValue, error) {
	if t.Kind == erlterm.Tuple && len(t.Items) == 2 {
		t = t.Items[0]
	}
	return each(plain)(t)
}

// backendTerm takes a module, or one for logins and one or more for permissions. It returns any that is not the internal one.
func backendTerm(t erlterm.Term) (string, error) {
	for _, part := range t.Items {
		if name, err := backendTerm(part); err != nil || name != internalBackendModule {
			return name, err
		}
	}
	if len(t.Items) > 0 {
		return internalBackendModule, nil
	}
	return plain(t)
}

// overwriteTerm takes an interceptor's options or, as before RabbitMQ 4.2, the value of that one option.
func overwriteTerm(t erlterm.Term) ([]termValue, error) {
	for _, option := range t.Items {
		if name, value, _ := option.Property(); name == "overwrite" {
			return single(plain)(value)
		}
	}
	if t.Kind == erlterm.List { // it is for outgoing messages only
		return nil, nil
	}
	return single(plain)(t)
}

// formatterTerm takes {module, options}.
func formatterTerm(t erlterm.Term) (string, error) {
	if module, _, _ := t.Property(); strings.Contains(module, "json") {
		return "json", nil
	}
	return "plaintext", nil
}

// ciphersTerm takes a list of suites, or one string with colons between them.
func ciphersTerm(t erlterm.Term) ([]termValue, error) {
	if t.Kind == erlterm.String {
		t.Kind = erlterm.List
		for name := range strings.SplitSeq(t.Text, ":") {
			t.Items = append(t.Items, erlterm.Term{Kind: erlterm.String, Text: name})
		}
	}
	return each(suiteTerm)(t)
}

// suiteTerm takes a name, {exchange, cipher, mac, prf}, or a map of those four.
func suiteTerm(t erlterm.Term) (string, error) {
	fields := []string{"key_exchange", "cipher", "mac", "prf"}
	parts := make([]string, len(fields))
	for i, part := range t.Items {
		if name, value, _ := part.Property(); part.Kind == erlterm.Tuple {
			i, part = slices.Index(fields, name), value
		}
		if i >= 0 && i < len(parts) && !slices.Contains([]string{"any", "aead", "null", "default_prf"}, part.Text) {
			parts[i] = part.Text
		}
	}
	if len(t.Items) == 0 {
		return plain(t)
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), "_"), nil
}
