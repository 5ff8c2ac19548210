package erlterm

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// MaxDepth is how deeply terms may be nested.
const MaxDepth = 64

// A SyntaxError says why a text is not a term.
type SyntaxError struct {
	Line  int
	Cause string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// Parse reads a text that has one term, with or without its full stop. One that has only comments is the empty list.
func Parse(text string) (Term, *SyntaxError) {
	p := parser{rest: text, line: 1}
	p.skipBlanks()
	if p.rest == "" {
		return Term{Kind: List, Line: 1}, nil
	}
	t, err := p.term(1)
	if err != nil {
		return t, err
	}
	p.take(".")
	p.skipBlanks()
	if p.rest != "" {
		return t, p.errorf("there is more after the end of the term: a file has one list, which must hold everything")
	}
	return t, nil
}

// Cut reads the term with which a text begins, and returns what follows it.
func Cut(text string) (_ Term, rest string, _ *SyntaxError) {
	p := parser{rest: text, line: 1}
	t, err := p.term(1)
	return t, p.rest, err
}

type parser struct {
	rest string
	line int
}

func (p *parser) errorf(format string, args ...any) *SyntaxError {
	return &SyntaxError{p.line, fmt.Sprintf(format, args...)}
}

func (p *parser) advance(n int) (passed string) {
	passed, p.rest = p.rest[:n], p.rest[n:]
	p.line += strings.Count(passed, "\n")
	return passed
}

// isBlank covers the no-break and zero-width spaces that come with text pasted from a page.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// skipBlanks skips comments too.
func (p *parser) skipBlanks() {
	for {
		p.advance(len(p.rest) - len(strings.TrimLeftFunc(p.rest, isBlank)))
		if !strings.HasPrefix(p.rest, "%") {
			return
		}
		comment, _, _ := strings.Cut(p.rest, "\n")
		p.advance(len(comment))
	}
}

// take passes a token if it comes next, and otherwise not even the blanks.
func (p *parser) take(token string) bool {
	ahead := *p
	ahead.skipBlanks()
	if !strings.HasPrefix(ahead.rest, token) {
		return false
	}
	ahead.advance(len(token))
	*p = ahead
	return true
}

// match passes what an anchored pattern matches, and returns that.
func (p *parser) match(pattern *regexp.Regexp) string {
	return p.advance(len(pattern.FindString(p.rest)))
}

var (
	atomForm = regexp.MustCompile(`^\p{Ll}[\pL\d_@]*`)
	funForm  = regexp.MustCompile(`^fun\s+[\w@']+\s*:\s*[\w@']+\s*/\s*\d+`)
)

func (p *parser) term(depth int) (t Term, err *SyntaxError) {
	p.skipBlanks()
	t.Line = p.line
	switch {
	case depth > MaxDepth:
		err = p.errorf("the terms are nested more than %d deep, which is the limit", MaxDepth)
	case p.take("["):
		t.Kind = List
		t.Items, err = p.items("]", func() (Term, *SyntaxError) { return p.term(depth + 1) })
	case p.take("{"):
		t.Kind = Tuple
		t.Items, err = p.items("}", func() (Term, *SyntaxError) { return p.term(depth + 1) })
	case p.take("#{"):
		t.Kind = List
		t.Items, err = p.items("}", func() (Term, *SyntaxError) { return p.pair(depth + 1) })
	case p.take("<<"):
		t.Kind = String
		t.Text, err = p.binary()
	case p.take(`"`), p.take(`~"`):
		t.Kind = String
		t.Text, err = p.adjacentStrings()
	case p.take("'"):
		t.Text, err = p.quoted('\'')
	case p.match(funForm) != "":
		t.Kind = Fun
	case atomForm.MatchString(p.rest):
		t.Text = p.match(atomForm)
	default:
		t.Kind = Number
		t.Text, err = p.number()
	}
	return t, err
}

// items reads what commas divide, up to the bracket that closes it.
func (p *parser) items(closing string, item func() (Term, *SyntaxError)) (items []Term, _ *SyntaxError) {
	opened := p.line
	for !p.take(closing) {
		if len(items) > 0 && !p.take(",") {
			p.skipBlanks()
			return nil, p.errorf("a comma is missing, or the %s that closes what began on line %d", closing, opened)
		}
		t, err := item()
		if err != nil {
			return nil, err
		}
		items = append(items, t)
	}
	return items, nil
}

// pair reads a map's key => value.
func (p *parser) pair(depth int) (Term, *SyntaxError) {
	key, err := p.term(depth)
	if err != nil {
		return key, err
	}
	if !p.take("=>") {
		return key, p.errorf("a => is missing after the key of a map")
	}
	value, err := p.term(depth)
	return Term{Kind: Tuple, Items: []Term{key, value}, Line: key.Line}, err
}
