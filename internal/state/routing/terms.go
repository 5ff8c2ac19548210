package routing

import (
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A term is a word as a person reads it, rather than as an exchange does: order_created, orderCreated and
// order.created all have the same two.
type term struct {
	text, lower string
	// before is the punctuation that comes first. It is empty at the start, and within camelCase.
	before string
	word   int // counts from 1 the words between dots
	// letters has a bit for each letter that it contains, by which most terms are quickly told apart.
	letters uint64
	// wildcard is '*' or '#' for one of those in a binding. Within a longer word, either was meant as '#'.
	wildcard byte
}

// A phrase is a key or a binding's pattern as terms, and the punctuation after the last.
type phrase struct {
	terms []term
	after string
}

func isWildcard(r rune) bool { return r == '*' || r == '#' }

func isPunctuation(r rune) bool {
	return !isWildcard(r) && !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
}

// read splits a key into terms. It reuses the phrase's memory.
func (p *phrase) read(key string, wildcards bool) {
	p.terms = p.terms[:0]
	for word := 1; ; {
		rest := strings.TrimLeftFunc(key, isPunctuation)
		if rest == "" {
			p.after = key
			return
		}
		t := term{text: rest[:termLength(rest)], before: key[:len(key)-len(rest)]}
		key, word = rest[len(t.text):], word+strings.Count(t.before, ".")
		t.lower, t.word = strings.ToLower(t.text), word
		for _, r := range t.lower {
			t.letters |= 1 << (r % 64)
		}
		if wildcards && isWildcard(rune(t.text[0])) {
			t.wildcard = t.text[0]
			if len(p.terms) > 0 && t.before == "" || key != "" && key[0] != '.' {
				t.wildcard = '#'
			}
		}
		p.terms = append(p.terms, t)
	}
}

// termLength measures the term that a text begins with. In HTTPServer, the second term begins at the S.
func termLength(text string) int {
	previous, size := utf8.DecodeRuneInString(text)
	if isWildcard(previous) {
		return size
	}
	for at, r := range text[size:] {
		if isPunctuation(r) || isWildcard(r) {
			return size + at
		}
		if unicode.IsUpper(r) {
			next, _ := utf8.DecodeRuneInString(text[size+at+utf8.RuneLen(r):])
			if unicode.IsLower(previous) || unicode.IsLower(next) {
				return size + at
			}
		}
		previous = r
	}
	return len(text)
}

// A difference is how one term differs from another. Its value is what that costs, in hundredths of a wrong word.
type difference int

const (
	identical   difference = 0
	otherCase   difference = 5
	otherNumber difference = 15 // one is the other's plural
	oneTypo     difference = 18
	twoTypos    difference = 36
	shortened   difference = 40
	unrelated   difference = 100
)

// These are the lengths from which a term is still recognised after one typing error, and after two.
const shortTerm, longTerm = 3, 6

func differenceOf(a, b *term) difference {
	if len(a.lower) > len(b.lower) {
		a, b = b, a
	}
	switch {
	case bits.OnesCount64(a.letters&^b.letters) > 2:
		return unrelated
	case a.text == b.text:
		return identical
	case a.lower == b.lower:
		return otherCase
	case len(b.lower) < shortTerm:
		return unrelated
	case isPluralOf(b.lower, a.lower):
		return otherNumber
	case withinTypos(a.lower, b.lower, 1):
		return oneTypo
	case len(b.lower) >= longTerm && withinTypos(a.lower, b.lower, 2):
		return twoTypos
	case len(a.lower) >= shortTerm && strings.HasPrefix(b.lower, a.lower):
		return shortened
	}
	return unrelated
}

// isPluralOf knows English's regular plurals.
func isPluralOf(plural, singular string) bool {
	if stem, found := strings.CutSuffix(plural, "ies"); found && strings.HasSuffix(singular, "y") {
		return stem == singular[:len(singular)-1]
	}
	ending, found := strings.CutPrefix(plural, singular)
	return found && (ending == "s" || ending == "es")
}

// withinTypos counts as one each letter that is added, left out or wrong, and each two that have changed places.
// Unlike a full edit distance, it takes time in proportion to the length.
func withinTypos(a, b string, most int) bool {
	for a != "" && b != "" && firstLetter(a) == firstLetter(b) {
		size := len(firstLetter(a))
		a, b = a[size:], b[size:]
	}
	switch {
	case a == "" || b == "":
		return utf8.RuneCountInString(a)+utf8.RuneCountInString(b) <= most
	case most == 0:
		return false
	}
	x, y := firstLetter(a), firstLetter(b)
	restOfA, restOfB := a[len(x):], b[len(y):]
	return withinTypos(restOfA, restOfB, most-1) || withinTypos(restOfA, b, most-1) || withinTypos(a, restOfB, most-1) ||
		strings.HasPrefix(restOfA, y) && strings.HasPrefix(restOfB, x) && withinTypos(restOfA[len(y):], restOfB[len(x):], most-1)
}

func firstLetter(text string) string {
	_, size := utf8.DecodeRuneInString(text)
	return text[:size]
}

// regrouped says how many terms of each list spell the same letters, as ordercreated and order.created do, or returns zeros.
func regrouped(a, b []term) (ofA, ofB int) {
	const most = 4
	x, y := a[0].lower, b[0].lower
	if x[0] != y[0] || len(x) == len(y) {
		return 0, 0
	}
	for ofA, ofB = 1, 1; ; {
		shared := min(len(x), len(y))
		if x[:shared] != y[:shared] {
			return 0, 0
		}
		x, y = x[shared:], y[shared:]
		switch {
		case x == "" && y == "":
			return ofA, ofB
		case x == "" && ofA < min(len(a), most):
			x, ofA = a[ofA].lower, ofA+1
		case y == "" && ofB < min(len(b), most):
			y, ofB = b[ofB].lower, ofB+1
		default:
			return 0, 0
		}
	}
}
