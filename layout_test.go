package usagi

import (
	"bytes"
	"cmp"
	"fmt"
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// rows lists the packages from the top down, as docs/architecture.md does. A package under another
// has its parent's row, and may import its parent.
var rows = []string{
	"cmd/usagi",
	"internal/cli",
	"internal/ctl internal/migrate",
	"internal/client",
	". internal/bench",
	"internal/node",
	"internal/amqp internal/api internal/console internal/kafka",
	"internal/metrics internal/doctor internal/shovel",
	"internal/broker internal/definitions internal/salvage",
	"internal/relay internal/backup",
	"internal/cluster",
	"internal/catalog internal/shard",
	"internal/route internal/queue internal/replica internal/drops internal/kbatch internal/amqpclient",
	"internal/wal internal/pack internal/message internal/transport internal/datadir",
	"internal/record internal/wire internal/vfs internal/refusal internal/traffic internal/config internal/printable internal/answer internal/certname internal/accept internal/beat internal/claims internal/wall",
}

func rowOf(pkg string) (row int, listedAs string) {
	for i, names := range rows {
		for name := range strings.FieldsSeq(names) {
			if pkg == name || strings.HasPrefix(pkg, name+"/") {
				return i, name
			}
		}
	}
	return -1, ""
}

func TestPackagesImportOnlyRowsBelowThem(t *testing.T) {
	const module = "github.com/usagi-mq/usagi"
	must(t, filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if name := entry.Name(); dir == "test" || dir == "examples" || name == "testdata" || name == "node_modules" || dir != "." && name[0] == '.' {
			return fs.SkipDir
		}
		if sources, _ := filepath.Glob(filepath.Join(dir, "*.go")); len(sources) == 0 {
			return nil
		}
		pkg, err := build.ImportDir(dir, 0)
		row, family := rowOf(dir)
		if row < 0 {
			t.Errorf("%s is in no row", dir)
		}
		for _, path := range pkg.Imports {
			if strings.HasPrefix(path, "go.etcd.io/raft") && dir != "internal/replica" {
				t.Errorf("%s imports Raft", dir)
			}
			if rest, ours := strings.CutPrefix(path, module); ours {
				if below, name := rowOf(filepath.Join(".", rest)); below <= row && name != family {
					t.Errorf("%s imports %s, which is not below it", dir, path)
				}
			}
		}
		return err
	}))
}

// A page cites a file under internal with its package, or else by its name alone if that is the package last
// cited, and may add a colon and one of its functions.
func TestTheManualCitesCodeThatExists(t *testing.T) {
	citation := regexp.MustCompile("`(?:([a-z]+)/)?([a-z]+\\.go)`(?:: `(\\w+)`)?")
	for _, page := range []string{"docs/architecture.md", "docs/file-formats.md"} {
		text, err := os.ReadFile(page)
		must(t, err)
		var pkg string
		for _, cited := range citation.FindAllStringSubmatch(string(text), -1) {
			if cited[0] == "`doc.go`" { // that of any package
				continue
			}
			pkg = cmp.Or(cited[1], pkg)
			source, err := os.ReadFile(filepath.Join("internal", pkg, cited[2]))
			if err != nil {
				t.Errorf("%s cites %s: %v", page, cited[0], err)
			} else if name := cited[3]; name != "" && !regexp.MustCompile(`(?m)^func (\(.*?\) )?`+name+`\(`).Match(source) {
				t.Errorf("%s cites %s, but the file has no such function", page, cited[0])
			}
		}
	}
}

func TestTheGuaranteesCiteTestsThatExist(t *testing.T) {
	text, err := os.ReadFile("docs/guarantees.md")
	must(t, err)
	var tests []byte
	for _, pattern := range []string{"*_test.go", "*/*/*_test.go"} {
		files, err := filepath.Glob(pattern)
		must(t, err)
		for _, file := range files {
			source, err := os.ReadFile(file)
			must(t, err)
			tests = append(tests, source...)
		}
	}
	for _, name := range regexp.MustCompile(`Test[A-Z]\w+`).FindAll(text, -1) {
		if !bytes.Contains(tests, fmt.Appendf(nil, "func %s(", name)) {
			t.Errorf("there is no %s", name)
		}
	}
}
