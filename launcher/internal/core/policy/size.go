package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Sizes in bytes.
const (
	MiB = 1 << 20
	GiB = 1 << 30
	TiB = 1 << 40
)

// sizeUnits are the letters for the powers of 1024, from the first.
const sizeUnits = "kmgtp"

// ParseSize reads a size as Docker does: a number, then perhaps a space, and a
// unit such as m, MB or MiB. All units are powers of 1024.
func ParseSize(s string, least int64) (int64, error) {
	digits := strings.TrimRight(strings.ToLower(s), sizeUnits+"ib")
	unit := strings.ToLower(s)[len(digits):]
	size, err := strconv.ParseFloat(strings.TrimSuffix(digits, " "), 64)
	known := unit == "" || unit == "b"
	for i, letter := range sizeUnits {
		if rest, found := strings.CutPrefix(unit, string(letter)); found {
			known = rest == "" || rest == "b" || rest == "ib"
			size *= math.Pow(1024, float64(i+1))
		}
	}
	inRange := size >= float64(least) && size <= 16*TiB
	if err != nil || !known || !inRange {
		return 0, fmt.Errorf("%q is not a size from %s to 16t; write one such as 512m or 2g", s, FormatSize(least))
	}
	return int64(size), nil
}

// FormatSize writes bytes as the size flags take them, such as 512m.
func FormatSize(bytes int64) string {
	size, unit := float64(bytes), ""
	for i := 0; size >= 1024 && unit != "t"; i++ {
		size, unit = size/1024, sizeUnits[i:i+1]
	}
	return fmt.Sprintf("%.4g%s", size, unit)
}
