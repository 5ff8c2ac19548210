package console

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mattn/go-runewidth"
)

// The measures of a drawing, in pixels. The map's template and styles keep to them.
const (
	boxHeight, boxGap, boxPadding = 48, 14, 16
	// The widths of a letter, a little above the mean: in a name, in a note and in a label.
	nameLetter, noteLetter, labelLetter = 9, 7, 7
	// Between two columns an arrow bends, and then runs level under its label.
	bendWidth  = 44
	slotHeight = 22 // of each arrow, where it arrives
	margin     = 20
)

const (
	foldKind = "fold"
	// longestCaption is in letters. The whole text is shown on hover.
	longestCaption = 30
)

// A graph is boxes and the arrows between them. It knows nothing of the broker.
type graph struct {
	boxes  []*box
	arrows []*arrow
	named  map[[2]string]*box
}

type box struct {
	Kind, Name, Note, Address string
	Focus, Lit, Missing       bool
	X, Y, Width, Height       int

	subject  subject
	bindings int // how many of those from it are accounted for
	in, out  []*arrow
	column   int
	state    visitState
}

type visitState uint8

const (
	unseen visitState = iota
	entered
	ranked
	placed
)

type arrow struct {
	Label               string
	Lit, Near, Fallback bool
	Path                string
	X, Y                int // of its head

	from, to *box
	closes   bool // it closes a cycle, and so points back
}

// A drawing is a graph with a place for everything.
type drawing struct {
	Width, Height int
	Boxes         []*box
	Arrows        []*arrow
}

// Middle is where the box's text goes.
func (b *box) Middle() int { return b.Y + b.Height/2 }

// Caption is the box's name, as far as it fits.
func (b *box) Caption() string { return shorten(b.Name, longestCaption) }

// Caption is the arrow's label, as far as it fits.
func (a *arrow) Caption() string { return shorten(a.Label, longestCaption) }

func (a *arrow) light() { a.Lit, a.to.Lit = true, true }

func (g *graph) add(kind, name string) (_ *box, added bool) {
	key := [2]string{kind, name}
	if b := g.named[key]; b != nil {
		return b, false
	}
	if g.named == nil {
		g.named = map[[2]string]*box{}
	}
	g.named[key] = &box{Kind: kind, Name: name}
	g.boxes = append(g.boxes, g.named[key])
	return g.named[key], true
}

func (g *graph) connect(from, to *box, label string) *arrow {
	if i := slices.IndexFunc(from.out, func(a *arrow) bool { return a.to == to && a.Label == label }); i >= 0 {
		return from.out[i]
	}
	a := &arrow{Label: label, from: from, to: to}
	g.arrows, from.out, to.in = append(g.arrows, a), append(from.out, a), append(to.in, a)
	return a
}

// folded is a box that stands for what is left out.
func (g *graph) folded(label, address string) *box {
	b, _ := g.add(foldKind, strconv.Itoa(len(g.boxes)))
	b.Name, b.Address = label, address
	return b
}

func (g *graph) fold(from *box, label, address string) *arrow {
	return g.connect(from, g.folded(label, address), "")
}

// draw lays the graph out from left to right, as a forest: each box gets rows of its own, within
// those of the first box that leads to it, so that no two overlap. It returns nil for an empty graph.
func (g *graph) draw() *drawing {
	if g.boxes == nil {
		return nil
	}
	var order []*box
	for _, b := range g.boxes {
		order = b.rank(order)
	}
	d := &drawing{Boxes: g.boxes, Arrows: g.arrows, Height: margin}
	for _, b := range slices.Backward(order) {
		for _, a := range b.out {
			if !a.closes {
				a.to.column = max(a.to.column, b.column+1)
			}
		}
	}
	for _, b := range g.boxes {
		if b.column == 0 {
			d.Height = b.place(d.Height) + boxGap
		}
	}
	d.Width, d.Height = g.spread()+margin, d.Height+margin-2*boxGap
	for _, b := range g.boxes {
		slices.SortStableFunc(b.in, func(a, other *arrow) int { return a.from.Y - other.from.Y })
		for slot, a := range b.in {
			a.route(b.Middle() + slotHeight*slot - slotHeight*(len(b.in)-1)/2)
		}
	}
	return d
}

// spread makes each column as wide as its texts need, and says where the last one ends.
func (g *graph) spread() (right int) {
	columns := make([][]*box, len(g.boxes))
	for _, b := range g.boxes {
		columns[b.column] = append(columns[b.column], b)
	}
	for i, column := range slices.DeleteFunc(columns, func(column []*box) bool { return column == nil }) {
		var text, label int
		for _, b := range column {
			text = max(text, nameLetter*runewidth.StringWidth(b.Caption()), noteLetter*runewidth.StringWidth(b.Note))
			for _, a := range b.in {
				label = max(label, labelLetter*runewidth.StringWidth(a.Caption()))
			}
		}
		left := right + margin + label
		if i > 0 {
			left += bendWidth
		}
		for _, b := range column {
			b.X, b.Width = left, text+2*boxPadding
		}
		right = left + text + 2*boxPadding
	}
	return right
}

// rank appends a box after all that it leads to, and marks the arrows that close a cycle.
func (b *box) rank(order []*box) []*box {
	if b.state != unseen {
		return order
	}
	b.state = entered
	for _, a := range b.out {
		a.closes = a.to.state == entered
		order = a.to.rank(order)
	}
	b.state = ranked
	return append(order, b)
}

// place puts a box beside the middle of those that it is the first to lead to, and says where they end.
func (b *box) place(top int) (bottom int) {
	b.state, b.Height = placed, max(boxHeight, slotHeight*len(b.in))
	bottom = top
	for _, a := range b.out {
		if !a.closes && a.to.state != placed {
			bottom = a.to.place(bottom)
		}
	}
	bottom = max(bottom, top+b.Height+boxGap)
	b.Y = (top + bottom - boxGap - b.Height) / 2
	return bottom
}

func (a *arrow) route(arrival int) {
	x, y := a.from.X+a.from.Width, a.from.Middle()
	a.X, a.Y = a.to.X, arrival
	if a.closes { // it passes under both boxes
		under := max(a.from.Y+a.from.Height, a.to.Y+a.to.Height) + boxGap/2
		a.Path = fmt.Sprintf("M%d %dh10V%dH%dV%dH%d", x, y, under, a.X-margin+4, a.Y, a.X)
		return
	}
	a.Path = fmt.Sprintf("M%d %dC%d %d %[3]d %[5]d %[6]d %[5]dH%[7]d", x, y, x+bendWidth/2, y, a.Y, x+bendWidth, a.X)
}

// Fits says that the drawing can still be read when it is shrunk to the width of a laptop's page. A wider one is scrolled.
func (d *drawing) Fits() bool { return d.Width <= 1500 }
