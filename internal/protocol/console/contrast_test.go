package console

import (
	"encoding/hex"
	"math"
	"regexp"
	"strings"
	"testing"
)

// luminance is WCAG 2's relative luminance.
func luminance(colour string) (sum float64) {
	channels, _ := hex.DecodeString(colour)
	for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
		if c := float64(channels[i]) / 255; c <= 0.04045 {
			sum += weight * c / 12.92
		} else {
			sum += weight * math.Pow((c+0.055)/1.055, 2.4)
		}
	}
	return sum
}

func TestBothThemesHaveContrastAA(t *testing.T) {
	styles, _ := assetFiles.ReadFile("assets/theme.css")
	colours := map[string][]string{}
	for _, m := range regexp.MustCompile(`--([a-z-]+): light-dark\(#(\w{6}), #(\w{6})\)`).FindAllStringSubmatch(string(styles), -1) {
		colours[m[1]] = m[2:]
	}
	const text, outline = 4.5, 3
	for _, c := range []struct {
		inks, grounds string
		least         float64
	}{
		{"ink faint accent good warning critical", "page card tint accent-tint good-tint warning-tint critical-tint", text},
		{"moon moon-faint blossom", "night night-tint", text},
		{"edge", "page card", outline},
	} {
		for ink := range strings.FieldsSeq(c.inks) {
			for ground := range strings.FieldsSeq(c.grounds) {
				for i, theme := range []string{"light", "dark"} {
					a, b := luminance(colours[ink][i])+0.05, luminance(colours[ground][i])+0.05
					if ratio := max(a/b, b/a); ratio < c.least {
						t.Errorf("%s on %s has a contrast of %.2f in the %s theme", ink, ground, ratio, theme)
					}
				}
			}
		}
	}
}
