package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A key is a setting of rabbitmq.conf. In its name, * stands for one part and a final ** for any
// number of them.
type key struct {
	name         string
	usual, about string // for the manual, which lists the keys that have a description
	set          setter // nil for a key that has no effect
	instead      string // ends the notice about such a key
	secret       bool
	// term is the path of the Erlang term that stands for the key, or several with spaces between. It is needed only if that
	// is not the key's name under its application, as rabbit.heartbeat is.
	term string
	// fromTerm is needed only if the term is neither a plain value nor, for a name that ends in *, a list of them.
	fromTerm termReader
}

type indexed struct {
	*key
	parts []string
}

// A keyIndex has the keys by their first part, in the order in which they are tried.
type keyIndex map[string][]indexed

var allKeys = slices.Concat(keys, refusedKeys, formationKeys)

var index = func() keyIndex {
	all := slices.Clone(allKeys)
	for name := range strings.FieldsSeq(unusedKeys) {
		all = append(all, key{name: name})
	}
	x := keyIndex{}
	for _, k := range all {
		for _, name := range expandBraces(k.name) {
			named, parts := k, split(name)
			named.name = name
			x[parts[0]] = append(x[parts[0]], indexed{&named, parts})
		}
	}
	return x
}()

// expandBraces turns a.{b,c} into a.b and a.c.
func expandBraces(name string) (names []string) {
	before, rest, found := strings.Cut(name, "{")
	if !found {
		return []string{name}
	}
	choices, after, _ := strings.Cut(rest, "}")
	for choice := range strings.SplitSeq(choices, ",") {
		names = append(names, expandBraces(before+choice+after)...)
	}
	return names
}

// split divides a key at the dots that have no backslash.
func split(name string) []string {
	parts := strings.Split(strings.ReplaceAll(name, `\.`, "\x00"), ".")
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, "\x00", ".")
	}
	return parts
}

// lastPart is the part of an entry's key that a final * stands for.
func (e entry) lastPart() string {
	parts := split(e.key)
	return parts[len(parts)-1]
}

// fill replaces the wildcards in this key's name with the given parts.
func (k indexed) fill(parts []string) []string {
	filled := slices.Clone(k.parts)
	for i, part := range filled {
		switch {
		case part[0] != '*':
		case i >= len(parts):
			filled[i] = "1"
		case part == "**":
			return append(filled[:i], parts[i:]...)
		default:
			filled[i] = parts[i]
		}
	}
	return filled
}

func (x keyIndex) find(name string) *key {
	parts := split(name)
	for _, k := range x[parts[0]] {
		if slices.Equal(k.fill(parts), parts) {
			return k.key
		}
	}
	return nil
}

// suggest says what to do about an unknown key. It names only keys that have an effect.
func (x keyIndex) suggest(name string) string {
	parts, name := split(strings.ToLower(name)), strings.ToLower(name)
	var nearest, longer []string
	fewest := max(2, len(name)/4)
	for _, family := range x {
		for _, k := range family {
			known := strings.Join(k.fill(parts), ".")
			if k.about != "" && strings.HasPrefix(known, name+".") {
				longer = append(longer, known)
			}
			distance := levenshtein.ComputeDistance(name, known)
			if distance < fewest { // even for a key with no effect, so that a likeness to another is not taken for a slip
				nearest, fewest = nil, distance
			}
			if distance == fewest && k.set != nil {
				nearest = append(nearest, known)
			}
		}
	}
	if len(longer) > 0 {
		nearest = longer
	}
	if len(nearest) == 0 {
		return "correct it, or remove the line"
	}
	slices.Sort(nearest)
	nearest = slices.Compact(nearest)
	return "did you mean " + strings.Join(nearest[:min(len(nearest), 3)], " or ") + "?"
}
