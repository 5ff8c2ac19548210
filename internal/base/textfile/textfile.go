// Package textfile reads text that people save with an editor: settings, definitions, PEM files, secrets and passwords.
//
// The text comes out the same whether it was saved as UTF-8, with or without a byte order mark, or as UTF-16 with one.
// Text without a mark is not changed or validated. Message bodies are bytes and not text, and never pass through here.
// The package has no state.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 20

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Read returns a file of at most 1 MiB as UTF-8 with Unix line ends. The nodes of a cluster derive their shared secret
// from its result, so what it returns for a given file must not change between releases.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(NewReader(file), maxSize+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > maxSize:
		return "", fmt.Errorf("%s is larger than 1 MiB, which is the limit", path)
	case strings.Contains(string(text), "\x00"):
		return "", fmt.Errorf("%s holds NUL bytes, so it is binary, or UTF-16 with no byte order mark: save it as UTF-8 text", path)
	}
	return UnixLineEnds(string(text)), nil
}

// NewReader decodes a stream, such as standard input. It has no size limit, and keeps the line ends.
func NewReader(saved io.Reader) io.Reader { return transform.NewReader(saved, decoder()) }

// Decode is NewReader for text that is already in memory, such as an upload.
func Decode(saved []byte) ([]byte, error) {
	text, _, err := transform.Bytes(decoder(), saved)
	return text, err
}

// UnixLineEnds replaces each CRLF, and each CR on its own, with LF.
func UnixLineEnds(text string) string { return lineEnds.Replace(text) }
