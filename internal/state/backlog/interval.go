package backlog

import "strconv"

var unitSeconds = map[byte]int64{'Y': 365 * 86400, 'M': 30 * 86400, 'D': 86400, 'h': 3600, 'm': 60, 's': 1}

// ParseInterval reads a stream's length of time, such as 7D or 90s, as milliseconds.
func ParseInterval(text string) (milliseconds int64, ok bool) {
	if text == "" {
		return 0, false
	}
	const longest = 1 << 50 // far beyond any use, and safe to add to a time
	last := len(text) - 1
	n, err := strconv.ParseUint(text[:last], 10, 63)
	unit := 1000 * unitSeconds[text[last]]
	if err != nil || unit == 0 {
		return 0, false
	}
	return min(int64(n), longest/unit) * unit, true
}
