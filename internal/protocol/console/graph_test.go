package console

import (
	"image"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestBoxesNeverOverlapAndArrowsPointOnwards(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 500 {
		var g graph
		pick := func() *box {
			b, _ := g.add("exchange", strconv.Itoa(random.IntN(12)))
			return b
		}
		for range 1 + random.IntN(25) { // with cycles, loops and several arrows between two boxes
			g.connect(pick(), pick(), strconv.Itoa(random.IntN(3)))
		}
		d := g.draw()
		var taken []image.Rectangle
		for _, b := range d.Boxes {
			place := image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height)
			if place.Empty() || !place.In(image.Rect(0, 0, d.Width, d.Height)) {
				t.Fatalf("round %d: a box is at %v in %d×%d", round, place, d.Width, d.Height)
			}
			for _, other := range taken {
				if place.Overlaps(other) {
					t.Fatalf("round %d: %v overlaps %v", round, place, other)
				}
			}
			taken = append(taken, place)
		}
		for _, a := range d.Arrows {
			if a.closes == (a.to.X > a.from.X) || a.X != a.to.X || a.Y < a.to.Y || a.Y > a.to.Y+a.to.Height {
				t.Fatalf("round %d: an arrow goes %s", round, a.Path)
			}
		}
	}
}
