package console

import "iter"

// maxMarks bounds the matches that are marked in one text.
const maxMarks = 1000

// markedText is a text in pieces, so that a template can mark the matches of a search and still escape all of it.
type markedText []piece

type piece struct {
	Text    string
	Matches bool
}

func markSpans(text string, spans iter.Seq2[int, int]) (marked markedText) {
	end := 0
	for from, to := range spans {
		marked, end = append(marked, piece{text[end:from], false}, piece{text[from:to], true}), to
		if len(marked) >= 2*maxMarks {
			break
		}
	}
	return append(marked, piece{text[end:], false})
}

func unmarked(text string) markedText { return markedText{{text, false}} }

func (m markedText) hasMarks() bool { return len(m) > 1 }
