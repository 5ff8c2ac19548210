package console

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/usagi-mq/usagi/internal/base/termsafe"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func formatCount(n float64) string { return humanize.Comma(int64(math.Round(n))) }

func formatBytes(n float64) string { return humanize.IBytes(uint64(max(n, 0))) }

func formatByteRate(n float64) string { return humanize.Bytes(uint64(max(n, 0))) + "/s" }

func formatRate(perSecond float64) string {
	if perSecond < 10 {
		return strconv.FormatFloat(math.Round(perSecond*10)/10, 'f', -1, 64) + "/s"
	}
	return formatCount(perSecond) + "/s"
}

// formatSpan returns milliseconds in their largest unit, and in the next too while that matters.
func formatSpan(millis float64) string {
	units := []struct {
		name    string
		seconds int64
	}{{"d", 86400}, {"h", 3600}, {"min", 60}, {"s", 1}}
	seconds := int64(max(millis, 0) / 1000)
	for i, unit := range units[:3] {
		whole, rest := seconds/unit.seconds, seconds%unit.seconds/units[i+1].seconds
		switch {
		case whole >= 10 || whole > 0 && rest == 0:
			return fmt.Sprintf("%d %s", whole, unit.name)
		case whole > 0:
			return fmt.Sprintf("%d %s %d %s", whole, unit.name, rest, units[i+1].name)
		}
	}
	return fmt.Sprintf("%d s", seconds)
}

// formatSince is the time from a moment until now.
func formatSince(unixMilli int64) string {
	return formatSpan(float64(time.Now().UnixMilli() - unixMilli))
}

func formatAgo(unixMilli int64) string {
	if ahead := unixMilli - time.Now().UnixMilli(); ahead >= 1000 {
		return "in " + formatSpan(float64(ahead))
	} else if ahead > -1000 {
		return "just now"
	}
	return formatSince(unixMilli) + " ago"
}

func formatTime(unixMilli int64) string {
	return time.UnixMilli(unixMilli).UTC().Format(time.DateTime + " MST")
}

func formatJSON(value any) string {
	text, _ := termsafe.JSON(value) // it has come from JSON
	return text
}

func quote(name string) string { return "“" + name + "”" }

// shorten keeps both ends of a name, since names that are alike tend to differ at one of them.
func shorten(name string, most int) string {
	letters := []rune(termsafe.Line(name))
	if len(letters) <= most {
		return string(letters)
	}
	return string(letters[:most/2]) + "…" + string(letters[len(letters)-(most-1)/2:])
}

func words(phrase string) string { return strings.ReplaceAll(phrase, "_", " ") }

// when returns a text, or nothing.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func firstNames(names []string) string { return apitypes.FirstNames(names, "“", "”") }
