package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

const (
	chartWidth, plotLeft, plotRight = 860, 210, 800
	plotTop, barPitch, groupGap     = 132, 15, 16
	legendColumns, legendPitch      = 3, 280
)

// Chart is a bar chart of durations, with a bar for each series in each group.
type Chart struct {
	Title, Subtitle string
	Groups          []string
	Series          []Series
	// Linear selects a linear scale in place of a logarithmic one.
	Linear bool
}

// Series is one system. Seconds has a value for each group; NaN draws no bar.
type Series struct {
	Title, Color string
	Seconds      []float64
}

// listTicks returns the values on the axis, which cover every bar.
func (c Chart) listTicks() (ticks []float64) {
	minSeconds, maxSeconds := 0.12, 1.0
	for _, s := range c.Series {
		for _, seconds := range s.Seconds {
			if seconds > 0 {
				minSeconds, maxSeconds = min(minSeconds, seconds), max(maxSeconds, seconds)
			}
		}
	}
	if c.Linear {
		step := math.Pow(10, math.Floor(math.Log10(maxSeconds)))
		for index := range int(math.Ceil(maxSeconds/step)) + 1 {
			ticks = append(ticks, float64(index)*step)
		}
		return ticks
	}
	for exponent := math.Floor(math.Log10(minSeconds / 1.2)); exponent <= math.Ceil(math.Log10(maxSeconds)); exponent++ {
		ticks = append(ticks, math.Pow(10, exponent))
	}
	return ticks
}

// RenderSVG draws the chart with its own background, so that it also reads on a dark page.
func (c Chart) RenderSVG() string {
	ticks := c.listTicks()
	scale, scaleNote := math.Log10, "Shorter is better; log scale. "
	if c.Linear {
		scale, scaleNote = math.Abs, "Shorter is better. "
	}
	computeX := func(seconds float64) float64 {
		return plotLeft + (plotRight-plotLeft)*(scale(seconds)-scale(ticks[0]))/(scale(ticks[len(ticks)-1])-scale(ticks[0]))
	}

	var body []string
	appendElement := func(format string, args ...any) { body = append(body, fmt.Sprintf(format, args...)) }
	y := plotTop + groupGap/2
	for groupIndex, group := range c.Groups {
		top := y
		for _, s := range c.Series {
			if m := s.Seconds[groupIndex]; m > 0 {
				appendElement(`<rect x="%d" y="%d" width="%.1f" height="%d" rx="2" fill="%s"/>`, plotLeft, y, computeX(m)-plotLeft, barPitch-2, s.Color)
				appendElement(`<text x="%.1f" y="%d" font-size="11">%s</text>`, computeX(m)+5, y+barPitch-4, FormatNumber(m, " s"))
				y += barPitch
			}
		}
		if y > top {
			appendElement(`<text x="%d" y="%d" text-anchor="end">%s</text>`, plotLeft-10, (top+y)/2+3, group)
			y += groupGap
		}
	}
	bars := body

	body = nil
	height := y + 30
	appendElement(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2530">`, chartWidth, height)
	appendElement(`<title>%s</title>`, c.Title)
	appendElement(`<rect width="100%%" height="100%%" rx="6" fill="#fff"/>`)
	appendElement(`<text x="20" y="30" font-size="17" font-weight="600">%s</text>`, c.Title)
	appendElement(`<text x="20" y="50" fill="#5b6575">%s</text>`, html.EscapeString(scaleNote+c.Subtitle))
	for i, s := range c.Series {
		left, top := 20+i%legendColumns*legendPitch, 66+i/legendColumns*20
		appendElement(`<rect x="%d" y="%d" width="12" height="12" rx="2" fill="%s"/><text x="%d" y="%d">%s</text>`, left, top, s.Color, left+18, top+11, s.Title)
	}
	for _, tick := range ticks {
		appendElement(`<path d="M%.1f %dV%d" stroke="#dfe3e9"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle" fill="#5b6575">%g s</text>`, computeX(tick), plotTop, y-groupGap/2, y+10, tick)
	}
	return strings.Join(append(body, bars...), "\n") + "\n</svg>\n"
}
