package erlterm

// A Kind is the type of a term. Types that no setting tells apart share one.
type Kind int

// The kinds of term.
const (
	Atom   Kind = iota
	String      // or a binary
	Number
	Tuple
	List // or a map, as the list of its pairs
	Fun
)

// A Term is a value.
type Term struct {
	Kind  Kind
	Text  string // of an atom or a string, or a number in decimal
	Items []Term // of a tuple or a list
	Line  int    // on which it begins
}

// IsAtom reports whether the term is the atom of that name.
func (t Term) IsAtom(name string) bool { return t.Kind == Atom && t.Text == name }

// IsEmptyList reports whether the term is [], which is also the empty string.
func (t Term) IsEmptyList() bool {
	return t.Kind == List && len(t.Items) == 0 || t.Kind == String && t.Text == ""
}

// Property reads an item of a property list. There an atom alone stands for {atom, true}, and the value of a longer tuple than
// a pair is all that follows its name.
func (t Term) Property() (name string, value Term, ok bool) {
	switch {
	case t.Kind == Atom:
		return t.Text, Term{Kind: Atom, Text: "true", Line: t.Line}, true
	case t.Kind != Tuple || len(t.Items) < 2 || t.Items[0].Kind != Atom && t.Items[0].Kind != String:
		return "", Term{}, false
	case len(t.Items) == 2:
		return t.Items[0].Text, t.Items[1], true
	}
	return t.Items[0].Text, Term{Kind: Tuple, Items: t.Items[1:], Line: t.Line}, true
}
