package main

import (
	"bytes"
	"fmt"
	"html"
	"strings"
)

// panel is a part of the chart, with its own title and scale.
type panel struct {
	title string
	of    figure
	rows  []comparison
}

const (
	titleHeight = 44
	rowHeight   = 40
	nativeGrey  = "#9ca3af"
	usherBlue   = "#2563eb"
)

// chart draws the time of each work with one client, natively and behind usher.
func (r *report) chart() []byte {
	addons := panel{title: "Mean time to create a Pod, with 13 add-ons that take 5 or 20 ms a call", of: meanTime}
	for _, c := range r.addons {
		if !c.burst {
			addons.rows = append(addons.rows, c.comparison)
		}
	}
	others := panel{title: "Median time to create a Pod, with plugins that take 5 ms each", of: p50}
	for _, c := range r.through {
		if !strings.Contains(c.name, "clients") {
			others.rows = append(others.rows, c)
		}
	}
	var panels bytes.Buffer
	height := 12
	for _, p := range []panel{addons, others} {
		if len(p.rows) > 0 {
			p.draw(&panels, height)
			height += titleHeight + rowHeight*len(p.rows)
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="820" height="%d"`+
		` font-family="system-ui, sans-serif" font-size="13" fill="#1f2937">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
<rect x="650" y="20" width="12" height="12" fill="%s"/><text x="668" y="31">native</text>
<rect x="730" y="20" width="12" height="12" fill="%s"/><text x="748" y="31">usher</text>
%s</svg>
`, height+8, nativeGrey, usherBlue, &panels)
}

func (p panel) draw(svg *bytes.Buffer, top int) {
	const left, width = 290.0, 400.0
	longest := 0.0
	for _, c := range p.rows {
		longest = max(longest, c.native.median(p.of), c.usher.median(p.of))
	}
	bar := func(y int, s *side, colour, more string) {
		length := width * s.median(p.of) / longest
		fmt.Fprintf(svg, `<rect x="%.0f" y="%d" width="%.0f" height="13" rx="2" fill="%s"/>`, left, y, length, colour)
		fmt.Fprintf(svg, `<text x="%.0f" y="%d" font-size="12">%.1f ms%s</text>`+"\n",
			left+length+6, y+11, s.median(p.of), more)
	}
	fmt.Fprintf(svg, `<text x="20" y="%d" font-size="15" font-weight="600">%s</text>`+"\n", top+18, p.title)
	for i, c := range p.rows {
		y := top + titleHeight + rowHeight*i - 4
		fmt.Fprintf(svg, `<text x="%.0f" y="%d" text-anchor="end">%s</text>`+"\n",
			left-12, y+19, html.EscapeString(c.name))
		bar(y, c.native, nativeGrey, "")
		factor := fmt.Sprintf(`<tspan dx="6" font-weight="600">%.2f×</tspan>`, c.usher.over(c.native, p.of).median)
		bar(y+15, c.usher, usherBlue, factor)
	}
}
