package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/usagi-mq/usagi/internal/broker"
)

// A body is the body of one message, or else the error that ended the input.
type body struct {
	data []byte
	line int // from 1, or 0 for the whole input
	err  error
}

var (
	errTooLarge = fmt.Errorf("a message can have at most %d bytes", broker.LargestMessage)
	errUTF16    = errors.New("the input is UTF-16, which cannot be cut into lines without changing its bytes: save it as UTF-8")
)

func readWhole(input io.Reader) iter.Seq[body] {
	return func(yield func(body) bool) {
		data, err := io.ReadAll(io.LimitReader(input, broker.LargestMessage+1))
		if len(data) > broker.LargestMessage {
			err = errTooLarge
		}
		yield(body{data: data, err: err})
	}
}

// readLines yields each line that is not empty, without its LF or CRLF. A body is bytes and not text, so the rest of the
// line is sent as it is, even a byte order mark.
func readLines(input io.Reader) iter.Seq[body] {
	return func(yield func(body) bool) {
		lines, number := bufio.NewScanner(input), 1
		for lines.Buffer(nil, broker.LargestMessage+len("\r\n")); lines.Scan() && lines.Err() == nil; number++ {
			line := lines.Bytes()
			if number == 1 && looksLikeUTF16(line) {
				yield(body{line: number, err: errUTF16})
				return
			}
			if len(line) > 0 && !yield(body{data: bytes.Clone(line), line: number}) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(body{line: number, err: errTooLarge})
		} else if err != nil {
			yield(body{line: number, err: err})
		}
	}
}

// looksLikeUTF16 asks for a zero byte beside the mark, since a binary body may begin like one.
func looksLikeUTF16(line []byte) bool {
	return (bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff"))) && bytes.Contains(line, []byte{0})
}
