package page

import (
	"fmt"
	"html/template"
	"strings"
)

// An icon is the path of a sign, stroked within ten units of the origin.
type icon string

const (
	iconDot   icon = "M0-1a1 1 0 1 0 .01 0"
	iconStart icon = "M-2.5-4 4.5 0-2.5 4z"
	iconPause icon = "M-2.5-4v8M2.5-4v8"
	iconStop  icon = "M-3.5-3.5h7v7h-7z"
	iconCheck icon = "M-4.5.5-1.5 3.5 4.5-3.5"
	iconCross icon = "M-4-4 4 4M4-4-4 4"
	iconAlert icon = "M0-5.5v6M0 5v.01"
	iconQuery icon = "M-3.2-2.8a3.2 3.2 0 1 1 4.7 2.8Q0 .8 0 2M0 5.5v.01"
	iconClock icon = "M0-7a7 7 0 1 0 .01 0M0-3.5V0l2.5 2"
	iconFork  icon = "M-6 0h4l4-4h4M-2 0l4 4h4"
	iconReset icon = "M-5-1.5A5.2 5.2 0 1 1-4 3.3M-5.5-5.5v4h4"
	iconMore  icon = "M-5 0h.01M0 0h.01M5 0h.01"
)

// A projection is one way to put columns and lanes on a page.
type projection struct {
	class         string
	column, lane  int // Their pitch.
	along, across int // Where the first node is.
	tail, side    int // The room after the last column and the last lane.
	upright       bool
	radius        int
}

func (p projection) point(along, across int) string {
	if p.upright {
		along, across = across, along
	}
	return fmt.Sprintf("%d %d", along, across)
}

func (p projection) at(n *node) (along, across int) {
	return p.along + n.column*p.column, p.across + n.lane*p.lane
}

// Wide draws the timeline from left to right.
func (t *Timeline) Wide() template.HTML {
	pitch := min(max(1040/max(t.columns, 1), 116), 180)
	class := "wide"
	if t.columns > 11 {
		class += " long" // It scrolls, since its words would shrink too far.
	}
	return t.svg(projection{class: class, column: pitch, lane: 116, along: pitch / 2, across: 52, tail: pitch / 2, side: 60, radius: 14})
}

// Tall draws it from top to bottom, for a narrow screen.
func (t *Timeline) Tall() template.HTML {
	return t.svg(projection{class: "tall", column: 80, lane: 156, along: 26, across: 18, tail: 46, side: 146, upright: true, radius: 14})
}

// Strip draws it small and without words, for a list.
func (t *Timeline) Strip() template.HTML {
	return t.svg(projection{class: "strip", column: 40, lane: 26, along: 11, across: 11, tail: 11, side: 11, radius: 10})
}

func (t *Timeline) svg(p projection) template.HTML {
	var out strings.Builder
	size := p.point(p.along+(t.columns-1)*p.column+p.tail, p.across+(t.lanes-1)*p.lane+p.side)
	width, height, _ := strings.Cut(size, " ")
	fmt.Fprintf(&out, `<svg class="timeline %s" viewBox="0 0 %s" width="%s" height="%s" role="img" aria-label="%s">`,
		p.class, size, width, height, template.HTMLEscapeString(t.inWords()))
	for _, n := range t.nodes {
		if n.parent != nil {
			p.edge(&out, n)
		}
	}
	for _, n := range t.nodes {
		linked := t.Linked && n.step != nil && p.class != "strip"
		if linked { // The table has the same links, for the keyboard.
			fmt.Fprintf(&out, `<a href="entry/%d" tabindex="-1">`, n.step.Index)
		}
		if p.node(&out, n); linked {
			out.WriteString("</a>")
		}
	}
	return template.HTML(out.String() + "</svg>")
}

// inWords is the drawing's text alternative.
func (t *Timeline) inWords() string {
	var lanes [maxLanes][]string
	for _, n := range t.nodes {
		words := n.title
		if n.mark.Text != "" {
			words += " (" + n.mark.Text + ")"
		}
		lanes[n.lane] = append(lanes[n.lane], words)
	}
	text := "Timeline: " + strings.Join(lanes[0], ", ")
	for _, lane := range lanes[1:max(t.lanes, 1)] {
		text += ". Another history: " + strings.Join(lane, ", ")
	}
	return text + "."
}

func (p projection) edge(out *strings.Builder, n *node) {
	class := "edge"
	if n.branch {
		class += " bad"
	}
	if n.hollow || n.parent.hollow || n.mark.icon == iconReset {
		class += " broken"
	}
	from, lane := p.at(n.parent)
	to, own := p.at(n)
	path := "M" + p.point(from, lane)
	if own != lane { // It turns between two columns, where there are no words.
		turn, bend := from+p.column/2, p.radius
		if p.upright {
			turn += 3
		}
		aside := bend * (own - lane) / max(own-lane, lane-own)
		path += "L" + p.point(turn-bend, lane) + "Q" + p.point(turn, lane) + " " + p.point(turn, lane+aside) +
			"L" + p.point(turn, own-aside) + "Q" + p.point(turn, own) + " " + p.point(turn+bend, own)
	}
	fmt.Fprintf(out, `<path class="%s" d="%sL%s"/>`, class, path, p.point(to, own))
}

// node writes no text that a submitter chose, since a leaf holds none.
func (p projection) node(out *strings.Builder, n *node) {
	class := "soft"
	if n.hollow {
		class = "hollow"
	} else if n.mark.Text != "" {
		class = "solid"
	}
	fmt.Fprintf(out, `<g class="node %s %s" transform="translate(%s)"><circle r="%d"/><path d="%s"/>`, n.tone, class, p.point(p.at(n)), p.radius, n.icon)
	width := 18 + 6*len(n.mark.Text)
	x, titleY, markX, markY := 0, 34, -width/2, -42
	if p.upright {
		x, titleY, markX, markY = 22, -4, 22, 17
		if n.mark.Text != "" {
			titleY, markY = -12, 9
		}
	}
	if p.class != "strip" {
		fmt.Fprintf(out, `<text x="%d" y="%d">%s</text><text class="note" x="%d" y="%d">%s</text>`, x, titleY, n.title, x, titleY+16, n.note)
		if n.mark.Text != "" {
			fmt.Fprintf(out, `<rect x="%d" y="%d" width="%d" height="20" rx="10"/><text class="mark" x="%d" y="%d">%s</text>`,
				markX, markY, width, markX+width/2, markY+14, n.mark.Text)
		}
	}
	out.WriteString("</g>")
}
