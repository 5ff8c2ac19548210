package catalog

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

const (
	everything = ".*"
	maxPattern = 64 << 10
	// matchLimit is long enough that a busy machine does not fail a sound pattern. To enforce it,
	// regexp2 runs one goroutine, which ends by itself within two seconds of the last match.
	matchLimit = 500 * time.Millisecond
)

// pattern is Perl-style, and may match anywhere in a name. It compiles on first use, which keeps
// that work out of Apply and away from the state lock.
type pattern struct {
	source  string
	compile func() (*regexp2.Regexp, error)
}

func newPattern(source string) pattern {
	return pattern{source, sync.OnceValues(func() (*regexp2.Regexp, error) {
		// The RE2 option brings the syntax nearer to Perl's: [[:alpha:]], (?P<name>), ASCII \w.
		re, err := regexp2.Compile(source, regexp2.RE2)
		if err == nil {
			re.MatchTimeout = matchLimit
		}
		return re, err
	})}
}

func (p pattern) check(what string) error {
	if err := checkLength(what, p.source, maxPattern); err != nil {
		return err
	}
	if _, err := p.compile(); err != nil {
		return refusal.New(refusal.Precondition, "invalid %s: %v", what, err)
	}
	return nil
}

func (p pattern) matches(name string) (bool, error) {
	if p.source == everything {
		return true, nil
	}
	re, err := p.compile()
	if err != nil {
		return false, err
	}
	return re.MatchString(name)
}

// plainStart is an anchor, some characters that stand for themselves, and what follows them.
var plainStart = regexp.MustCompile(`^\^((?:[\w/:@=-]|\\[./:-])+)(.?)`)

// prefix returns what every matching name begins with, or "" unless the pattern starts with an anchor and plain characters.
func (p pattern) prefix() string {
	parts := plainStart.FindStringSubmatch(p.source)
	if parts == nil || strings.Contains(p.source, "|") {
		return ""
	}
	plain := strings.ReplaceAll(parts[1], `\`, "")
	if strings.ContainsAny(parts[2], "*?{(") { // the last may be optional, even from behind a (?#comment)
		return plain[:len(plain)-1]
	}
	return plain
}
