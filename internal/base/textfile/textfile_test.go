package textfile

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func read(t *testing.T, saved string) (string, error) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestEveryWayOfReadingDecodesAlike(t *testing.T) {
	for saved, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"aé":                    "aé",
		"\ufeff":                "",
		"\ufeffaé":              "aé",
		"\xff\xfea\x00\xe9\x00": "aé",
		"\xfe\xff\x00a\x00\xe9": "aé",
		"\ufeff\ufeffa\ufeff":   "\ufeffa\ufeff", // only the first is a mark
		"a\xe9":                 "a\xe9",         // for the caller to refuse, with a line number
		"\ufeffa\xe9":           "a\xe9",
	} {
		if got, err := read(t, saved); got != want || err != nil {
			t.Errorf("Read of %q returns %q, %v", saved, got, err)
		}
		if got, err := Decode([]byte(saved)); string(got) != want || err != nil {
			t.Errorf("Decode of %q returns %q, %v", saved, got, err)
		}
		if got, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(saved)))); string(got) != want || err != nil {
			t.Errorf("NewReader of %q returns %q, %v", saved, got, err)
		}
	}
}

func TestAFileGetsUnixLineEnds(t *testing.T) {
	if got, err := read(t, "a\r\nb\rc\n\r\n"); got != "a\nb\nc\n\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFileThatIsBinaryOrTooLargeIsRefused(t *testing.T) {
	if _, err := read(t, strings.Repeat("a", maxSize)); err != nil {
		t.Errorf("a file at the limit: %v", err)
	}
	for want, saved := range map[string]string{"larger than 1 MiB": strings.Repeat("a", maxSize+1), "UTF-16 with no byte order mark": "a\x00b\x00"} {
		if _, err := read(t, saved); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
