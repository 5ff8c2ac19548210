package routing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxMistakes is how many mistakes a reason names.
const maxMistakes = 3

// remarks name the differences between two words that are alike.
var remarks = map[difference]string{
	otherCase: ": case matters", otherNumber: ": one is plural", oneTypo: ": the spelling differs", twoTypos: ": the spelling differs",
	shortened: ": one is shortened",
}

// remarkOn names the difference between two words, if their terms are alike.
func remarkOn(word, wanted string) string {
	if strings.EqualFold(word, wanted) {
		return remarks[otherCase]
	}
	var a, b phrase
	a.read(word, false)
	b.read(wanted, false)
	if len(a.terms) != len(b.terms) || strings.ContainsAny(wanted, "*#") {
		return ""
	}
	worst := identical
	for i := range a.terms {
		worst = max(worst, differenceOf(&a.terms[i], &b.terms[i]))
	}
	return remarks[worst]
}

// A mistakeList gathers what is wrong in a pairing, from left to right.
type mistakeList struct {
	pairing
	first   Miss
	reasons []string
	// structural says that some mistake is in the punctuation or the order, which a comparison word by word obscures.
	structural bool
}

// structuralMiss describes a key that is like a pattern but for its punctuation or the order of its words.
func structuralMiss(bound, text string, wildcards bool) (_ Miss, found bool) {
	var key, pattern phrase
	var l mistakeList
	key.read(text, false)
	pattern.read(bound, wildcards)
	if l.solve(key.terms, pattern.terms).credit == 0 {
		return Miss{}, false
	}
	for i, j := 0, 0; i < len(l.key) || j < len(l.pattern); {
		s, _ := l.best(i, j)
		l.noteStep(i, j, s)
		i, j = i+s.key, j+s.pattern
	}
	takesAnyEnd := wildcards && strings.HasSuffix(bound, "#")
	if key.after != pattern.after && !takesAnyEnd {
		l.structural = true
		l.add(len(words(text)), len(words(bound)), describeEdge("ends", key.after, pattern.after))
	}
	l.first.Reason = strings.Join(l.reasons[:min(len(l.reasons), maxMistakes)], "; ")
	return l.first, l.structural
}

func (l *mistakeList) add(word, bindingWord int, reason string) {
	if l.reasons == nil {
		l.first = Miss{Word: word, BindingWord: bindingWord}
	}
	if !slices.Contains(l.reasons, reason) {
		l.reasons = append(l.reasons, reason)
	}
}

// wordAt returns the number of the word that has term i, or one past the last word if the terms have ended.
func wordAt(terms []term, i int) int {
	if i == len(terms) {
		return terms[i-1].word + 1
	}
	return terms[i].word
}

func (l *mistakeList) noteStep(i, j int, s step) {
	add := func(format string, args ...any) {
		l.add(wordAt(l.key, i), wordAt(l.pattern, j), fmt.Sprintf(format, args...))
	}
	paired := s.key > 0 && s.pattern > 0
	if paired && l.punctuation(i, j) > 0 && (l.pattern[j].wildcard == 0 || l.pattern[j].before != "" || j == 0) {
		l.structural = true
		add("%s", l.describePunctuation(i, j))
	}
	switch {
	case s.cost == 0 || paired && l.pattern[j].wildcard != 0:
	case s.credit == movedCredit && !paired && l.isMoved(i, j, s):
		l.structural = true
		add("the words are in another order")
	case s.pattern == 0:
		add("'%s' is one word too many", l.key[i].text)
	case s.key == 0:
		add("a word is missing, where '%s' is wanted", l.pattern[j].text)
	case s.key > 1 || s.pattern > 1:
		l.structural = true
		add("the key has '%s', where '%s' is wanted: the words are divided differently", spell(l.key[i:i+s.key]), spell(l.pattern[j:j+s.pattern]))
	default:
		d := l.differences[l.at(i, j)]
		camel := i > 0 && j > 0 && (l.key[i].before == "") != (l.pattern[j].before == "") // which explains a capital
		if d > otherCase || d == otherCase && !camel {
			add("the key has '%s', where '%s' is wanted%s", l.key[i].text, l.pattern[j].text, remarks[d])
		}
	}
}

// isMoved tells a term that stands elsewhere on the other side from one that is there twice.
func (l *mistakeList) isMoved(i, j int, s step) bool {
	lone := &l.key[min(i, len(l.key)-1)]
	if s.key == 0 {
		lone = &l.pattern[j]
	}
	count := func(terms []term) (alike int) {
		for n := range terms {
			if differenceOf(lone, &terms[n]) <= oneTypo {
				alike++
			}
		}
		return alike
	}
	return count(l.key) == count(l.pattern)
}

func (l *mistakeList) describePunctuation(i, j int) string {
	given, wanted := l.key[i].before, l.pattern[j].before
	switch {
	case i == 0:
		return describeEdge("begins", given, wanted)
	case given == "":
		return fmt.Sprintf("the key has camelCase, where '%s' is wanted between words", wanted)
	case wanted == "":
		return fmt.Sprintf("the key has '%s' between words, where camelCase is wanted", given)
	}
	return fmt.Sprintf("the key has '%s' between words, where '%s' is wanted", given, wanted)
}

func describeEdge(verb, given, wanted string) string {
	name := func(text string) string {
		return cmp.Or(map[string]string{".": "a dot", " ": "a space"}[text], "'"+text+"'")
	}
	switch {
	case wanted == "":
		return fmt.Sprintf("the key %s with %s, and the binding does not", verb, name(given))
	case given == "":
		return fmt.Sprintf("the binding %s with %s, and the key does not", verb, name(wanted))
	}
	return fmt.Sprintf("the key %s with %s, and the binding with %s", verb, name(given), name(wanted))
}

// spell returns some terms as they were written.
func spell(terms []term) string {
	parts := []string{terms[0].text}
	for _, t := range terms[1:] {
		parts = append(parts, t.before, t.text)
	}
	return strings.Join(parts, "")
}
