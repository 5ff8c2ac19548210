package kafka

import (
	"math"
	"regexp"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxPatternSize is for a subscription's regular expression with its repeats written out, which is what matching costs.
const maxPatternSize = math.MaxInt16

// compilePattern takes RE2's syntax, as Kafka does. The result matches only whole names.
func compilePattern(pattern string) (*regexp.Regexp, error) {
	tooLarge := refuse(kerr.InvalidRegularExpression, "the regular expression is longer than %d characters, with its repeats written out", maxPatternSize)
	if len(pattern) > maxPatternSize {
		return nil, tooLarge
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, refuse(kerr.InvalidRegularExpression, "%v", err)
	}
	if patternSize(parsed) > maxPatternSize {
		return nil, tooLarge
	}
	// As it is written anew, no open quote of its own can take in what follows.
	compiled, err := regexp.Compile("^(?:" + parsed.String() + ")$")
	if err != nil {
		return nil, refuse(kerr.InvalidRegularExpression, "%v", err)
	}
	return compiled, nil
}

func patternSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, part := range re.Sub {
		size += patternSize(part)
	}
	return size * max(re.Min, re.Max, 1)
}
