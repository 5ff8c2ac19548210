package layout

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/usagi-mq/usagi"

// layers are the folders from the top down, as in docs/architecture.md. "." is the public package.
var layers = []string{
	"cmd", "internal/command", ".", "internal/node", "internal/protocol", "internal/admin", "internal/bridge", "internal/broker",
	"internal/cluster", "internal/state", "internal/replication", "internal/storage", "internal/format", "internal/config", "internal/base",
}

func layerOf(dir string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return dir == layer || strings.HasPrefix(dir, layer+"/") })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// goFiles goes to the repository's root, and lists the Go files under it.
func goFiles(t *testing.T) (names []string) {
	t.Chdir("../..")
	must(t, filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || name != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go"):
			names = append(names, name)
		}
		return nil
	}))
	return names
}

func TestNoFolderImportsOneAboveIt(t *testing.T) {
	for _, name := range goFiles(t) {
		dir := filepath.Dir(name)
		if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(dir, "test/") || strings.HasPrefix(dir, "examples") {
			continue
		}
		if layerOf(dir) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		must(t, err)
		for _, imported := range file.Imports {
			path := strings.Trim(imported.Path.Value, `"`)
			if strings.HasPrefix(path, "go.etcd.io/raft") && dir != "internal/replication/raftgroup" {
				t.Errorf("%s imports Raft", name)
			}
			if rest, ours := strings.CutPrefix(path, module); ours && layerOf(filepath.Join(".", rest)) < layerOf(dir) {
				t.Errorf("%s imports %s, which is above it", name, path)
			}
		}
	}
}

// A header may declare variables. Any other statement there is an effect that a reader would miss.
func TestTheHeadersOfIfAndSwitchHaveNoEffects(t *testing.T) {
	positions := token.NewFileSet()
	for _, name := range goFiles(t) {
		file, err := parser.ParseFile(positions, name, nil, 0)
		must(t, err)
		for node := range ast.Preorder(file) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			}
			if assignment, ok := header.(*ast.AssignStmt); header != nil && (!ok || assignment.Tok != token.DEFINE) {
				t.Errorf("%v: put the statement on a line of its own", positions.Position(header.Pos()))
			}
		}
	}
}

// Some tests aim a fault at a method by finding its name on the stack. After a rename they would pass without aiming at anything.
func TestMethodsThatTestsNameInStringsExist(t *testing.T) {
	named := regexp.MustCompile(`"([a-z0-9]+)\.\(\*(\w+)\)(?:\.(\w+))?"`)
	sources := map[string]string{} // by package
	var tests strings.Builder
	for _, name := range goFiles(t) {
		text, err := os.ReadFile(name)
		must(t, err)
		if strings.HasSuffix(name, "_test.go") {
			tests.Write(text)
		} else {
			sources[filepath.Base(filepath.Dir(name))] += string(text)
		}
	}
	for _, method := range named.FindAllStringSubmatch(tests.String(), -1) {
		pkg, receiver, name := method[1], method[2], cmp.Or(method[3], `\w+`)
		if !regexp.MustCompile(`func \(\w+ \*` + receiver + `\) ` + name + `\(`).MatchString(sources[pkg]) {
			t.Errorf("a test looks for %s, which does not exist", method[0])
		}
	}
}

// Publishing takes a broker.Batch, so a protocol that has none cannot go round admission.
func TestProtocolsPublishOnlyThroughASession(t *testing.T) {
	for _, name := range goFiles(t) {
		dir := filepath.Dir(name)
		if dir == "internal/protocol/session" || !strings.HasPrefix(dir, "internal/protocol/") && dir != "test/simulation" {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		must(t, err)
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && types.ExprString(selector) == "broker.Batch" {
				t.Errorf("%s has a batch of its own: use package session", name)
			}
		}
	}
}
