//go:build linux

package main

import (
	"bytes"
	"fmt"
	"html"
	"strings"
)

type bar struct {
	name    string
	samples series
}

// A panel has bars on one scale, of which the first is the longest.
type panel struct {
	title, unit string
	bars        []bar
}

// chart draws the medians as SVG, on a background of its own so that it reads in any theme.
func chart(panels []panel) []byte {
	const width, left, longest, step = 640, 130, 420, 26
	var body bytes.Buffer
	y := 4
	for _, p := range panels {
		y += step
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(p.title))
		for _, b := range p.bars {
			y += step
			median, colour := b.samples.quantile(0.5), "#8c959f"
			if strings.HasPrefix(b.name, "mcp-box") {
				colour = "#0969da"
			}
			length := longest * median / p.bars[0].samples.quantile(0.5)
			fmt.Fprintf(&body, `<text x="16" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/>`+
				`<text x="%.0f" y="%[1]d">%.0[8]f %[9]s</text>`+"\n",
				y, html.EscapeString(b.name), left, y-14, length, colour, left+length+8, median, p.unit)
		}
		y += step / 2
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="14" fill="#1f2328">`+
		"\n"+`<rect width="100%%" height="100%%" rx="6" fill="#f6f8fa"/>`+"\n%s</svg>\n", width, y+4, &body)
}
