package layout

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A page cites a file with its package, or else by its name alone if that is the package last
// cited, and may add a colon and one of its functions.
func TestTheManualCitesCodeThatExists(t *testing.T) {
	files := goFiles(t)
	citation := regexp.MustCompile("`(?:([a-z0-9/]+)/)?([a-z_]+\\.go)`(?:: `(\\w+)`)?")
	for _, page := range []string{"docs/architecture.md", "docs/file-formats.md"} {
		text, err := os.ReadFile(page)
		must(t, err)
		var pkg string
		for _, cited := range citation.FindAllStringSubmatch(string(text), -1) {
			if cited[0] == "`doc.go`" { // that of any package
				continue
			}
			pkg = cmp.Or(cited[1], pkg)
			i := slices.IndexFunc(files, func(file string) bool { return strings.HasSuffix("/"+file, "/"+pkg+"/"+cited[2]) })
			if i < 0 {
				t.Errorf("%s cites %s, but %s has no such file", page, cited[0], pkg)
				continue
			}
			source, err := os.ReadFile(files[i])
			must(t, err)
			if name := cited[3]; name != "" && !regexp.MustCompile(`(?m)^func (\(.*?\) )?`+name+`[(\[]`).Match(source) {
				t.Errorf("%s cites %s, but the file has no such function", page, cited[0])
			}
		}
	}
}

func TestTheGuaranteesCiteTestsThatExist(t *testing.T) {
	var sources []byte
	for _, file := range goFiles(t) {
		source, err := os.ReadFile(file)
		must(t, err)
		sources = append(sources, source...)
	}
	text, err := os.ReadFile("docs/guarantees.md")
	must(t, err)
	for _, name := range regexp.MustCompile(`Test[A-Z]\w+`).FindAll(text, -1) {
		if !bytes.Contains(sources, fmt.Appendf(nil, "func %s(", name)) {
			t.Errorf("there is no %s", name)
		}
	}
}
