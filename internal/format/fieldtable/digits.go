package fieldtable

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
)

// Digits returns a number of any type as people write it: a decimal with all its places, and a float with the fewest
// digits that tell it from its neighbours. Only a very large or very small float has an exponent.
func (v Value) Digits() (_ string, isNumber bool) {
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10), true
	}
	if v.Type == TypeDecimal {
		return decimalDigits(int64(int32(binary.BigEndian.Uint32(v.Data[1:]))), int(v.Data[0])), true
	}
	f, ok := v.float()
	if !ok {
		return "", false
	}
	format := byte('f')
	if size := math.Abs(f); size >= 1e21 || size < 1e-7 && size > 0 {
		format = 'e'
	}
	return strconv.FormatFloat(f, format, -1, 8*len(v.Data)), true
}

func decimalDigits(unscaled int64, places int) string {
	digits, sign := strconv.FormatInt(max(unscaled, -unscaled), 10), ""
	if unscaled < 0 {
		sign = "-"
	}
	if places == 0 {
		return sign + digits
	}
	digits = strings.Repeat("0", max(places+1-len(digits), 0)) + digits
	return sign + digits[:len(digits)-places] + "." + digits[len(digits)-places:]
}
