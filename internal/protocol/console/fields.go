package console

import (
	"maps"
	"slices"
	"strings"
)

// A cell is one value as it is shown: in a table, on a tile or in a list of facts.
type cell struct {
	Label         string
	Text, Address string
	Hint          string // the exact value, if Text is rounded
	Note          string // a second line
	Badges        []string
	Marks         []mark
	Class         string
	Faint         bool // it is zero, or missing
}

// A mark is a badge with a tone: good, warning, critical or none.
type mark struct{ Text, Tone string }

// A field makes a cell out of an object. As a column, it is fetched and sorted by its member.
type field struct {
	label, member, class string
	show                 func(object) cell
}

func (f field) of(o object) cell {
	c := f.show(o)
	c.Label, c.Class = f.label, strings.TrimSpace(f.class+" "+c.Class)
	if c.Text == "" && c.Badges == nil {
		c.Text, c.Faint, c.Class = "–", true, c.Class+" missing"
	}
	return c
}

func cellsOf(o object, fields ...field) (cells []cell) {
	for _, f := range fields {
		cells = append(cells, f.of(o))
	}
	return cells
}

func textField(label, member string) field {
	return field{label, member, "", func(o object) cell { return cell{Text: o.text(member)} }}
}

func codeField(label, member string) field {
	f := textField(label, member)
	f.class = "code"
	return f
}

func numberField(label, member string, format func(float64) string) field {
	return field{label, member, "number", func(o object) cell {
		return cell{Text: format(o.number(member)), Faint: o.number(member) == 0}
	}}
}

func countField(label, member string) field { return numberField(label, member, formatCount) }

func rateField(label, figure string) field {
	return numberField(label, "message_stats."+figure+"_details.rate", formatRate)
}

// ageField is the time since a moment.
func ageField(label, member string) field {
	return field{label, member, "number age", func(o object) cell {
		moment := int64(o.number(member))
		return cell{Text: when(moment != 0, formatSince(moment)), Hint: when(moment != 0, formatTime(moment))}
	}}
}

func flagField(label, member string) field {
	return field{label, member, "", func(o object) cell {
		if o.flag(member) {
			return cell{Text: "yes"}
		}
		return cell{Text: "no"}
	}}
}

func tagsField(label, member string) field {
	return field{label, "", "", func(o object) cell { return cell{Badges: o.words(member)} }}
}

// linkField leads to the page of the thing that a member names, in the object's vhost.
func linkField(label, member, page string) field {
	return field{label, member, "name", func(o object) cell {
		name := o.text(member)
		return cell{Text: name, Address: when(name != "", addressOf(page, o.text("vhost"), name))}
	}}
}

// badged adds badges to a field, but for those that are empty.
func (f field) badged(badges func(object) []string) field {
	show := f.show
	f.show = func(o object) cell {
		c := show(o)
		c.Badges = slices.DeleteFunc(badges(o), func(badge string) bool { return badge == "" })
		return c
	}
	return f
}

// linked makes a field lead somewhere, unless the address is empty.
func (f field) linked(to func(object) string) field {
	show := f.show
	f.show = func(o object) cell {
		c := show(o)
		c.Address = to(o)
		return c
	}
	return f
}

// buttonField is a column of links that act on their row.
func buttonField(label string, to func(object) string) field {
	return field{"", "", "act", func(o object) cell {
		if to(o) == "" {
			return cell{Badges: []string{}}
		}
		return cell{Text: label, Address: to(o)}
	}}
}

// argumentsField has a line for each member of an inner object.
func argumentsField(label, member string) field {
	return field{label, "", "code", func(o object) cell {
		var lines []string
		for _, c := range entriesOf(o.inner(member)) {
			lines = append(lines, c.Label+" = "+c.Text)
		}
		return cell{Badges: lines}
	}}
}

// entriesOf has a cell for each member, by name.
func entriesOf(o object) (cells []cell) {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		cells = append(cells, cell{Label: name, Text: formatJSON(o[name]), Class: "code"})
	}
	return cells
}
