package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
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

// A field makes a cell out of the variables that it points to. In a listing, those are within the listing's row.
type field struct {
	label string
	// member is the address of what a column is fetched and sorted by, or nil.
	member any
	class  string
	show   func() cell
}

func (f field) cell() cell {
	c := f.show()
	c.Label, c.Class = f.label, strings.TrimSpace(f.class+" "+c.Class)
	return orDash(c)
}

// orDash marks a cell that is empty.
func orDash(c cell) cell {
	if c.Text == "" && c.Badges == nil {
		c.Text, c.Faint, c.Class = "–", true, c.Class+" missing"
	}
	return c
}

func cellsOf(fields ...field) (cells []cell) {
	for _, f := range fields {
		cells = append(cells, f.cell())
	}
	return cells
}

func textField[S ~string](label string, text *S) field {
	return field{label, text, "", func() cell { return cell{Text: string(*text)} }}
}

func codeField(label string, text *string) field { return textField(label, text).classed("code") }

type number interface{ int | int64 | uint64 | float64 }

func numberField[N number](label string, n *N, format func(float64) string) field {
	return field{label, n, "number", func() cell { return cell{Text: format(float64(*n)), Faint: *n == 0} }}
}

func countField[N number](label string, n *N) field { return numberField(label, n, formatCount) }

func rateField(label string, details *apitypes.Details) field {
	return numberField(label, &details.Rate, formatRate)
}

// ageField is the time since a moment.
func ageField(label string, moment *int64) field {
	return field{label, moment, "number age", func() cell {
		return cell{Text: when(*moment != 0, formatSince(*moment)), Hint: when(*moment != 0, formatTime(*moment))}
	}}
}

func flagField(label string, flag *bool) field {
	return field{label, flag, "", func() cell { return cell{Text: cmp.Or(when(*flag, "yes"), "no")} }}
}

func tagsField(label string, tags *[]string) field {
	return field{label, nil, "", func() cell { return cell{Badges: append([]string(nil), *tags...)} }}
}

// linkField leads to the page about the thing of that name. vhost is nil for a thing that is in none.
func linkField(label, page string, vhost, name *string) field {
	return field{label, name, "name", func() cell { return linkCell(page, valueOf(vhost), *name) }}
}

func linkCell(page, vhost, name string) cell {
	return cell{Text: name, Address: when(name != "", addressOf(page, vhost, name))}
}

// valueOf returns zero for nil.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func (f field) classed(class string) field {
	f.class = class
	return f
}

// amended passes each of a field's cells to a function that changes it.
func (f field) amended(amend func(*cell)) field {
	show := f.show
	f.show = func() cell {
		c := show()
		amend(&c)
		return c
	}
	return f
}

// badged adds badges to a field, except those that are empty.
func (f field) badged(badges func() []string) field {
	return f.amended(func(c *cell) { c.Badges = slices.DeleteFunc(badges(), func(badge string) bool { return badge == "" }) })
}

// linked makes a field lead somewhere, unless the address is empty.
func (f field) linked(to func() string) field { return f.amended(func(c *cell) { c.Address = to() }) }

// buttonField is a column of links that act on their row.
func buttonField(label string, to func() string) field {
	return field{"", nil, "act", func() cell {
		if to() == "" {
			return cell{Badges: []string{}}
		}
		return cell{Text: label, Address: to()}
	}}
}

// argumentsField has a line for each argument.
func argumentsField(label string, arguments *apitypes.Table) field {
	return field{label, nil, "code", func() cell {
		var lines []string
		for _, c := range entriesOf(*arguments) {
			lines = append(lines, c.Label+" = "+c.Text)
		}
		return cell{Badges: lines}
	}}
}

// entriesOf has a cell for each entry of a map, sorted by name.
func entriesOf[V any](entries map[string]V) (cells []cell) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		cells = append(cells, cell{Label: name, Text: formatJSON(entries[name]), Class: "code"})
	}
	return cells
}
