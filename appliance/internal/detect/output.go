package detect

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"gantry/pipeline/vision"
)

// maxFaultsShown keeps one ruined video from filling the terminal.
const maxFaultsShown = 5

// line is the result for one picture.
type line struct {
	Source     string             `json:"source"`
	Frame      uint64             `json:"frame,omitempty"` // from 1, in a video or from a camera
	Width      int                `json:"width"`
	Height     int                `json:"height"`
	Detections []vision.Detection `json:"detections"`
	Annotated  string             `json:"annotated,omitempty"`

	layout vision.Layout
}

func (l *line) write(out io.Writer, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(l)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %dx%d, %s", l.place(), l.Width, l.Height, summary(l.Detections))
	if l.Annotated != "" {
		fmt.Fprintf(&text, " -> %s", Printable(l.Annotated))
	}
	text.WriteByte('\n')
	for _, d := range l.Detections {
		fmt.Fprintf(&text, "  %-16s %.2f  %5.0f %5.0f %5.0f %5.0f\n", Printable(d.Label), d.Score, d.Box[0], d.Box[1], d.Box[2], d.Box[3])
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (l *line) place() string {
	if l.Frame == 0 {
		return Printable(l.Source)
	}
	return fmt.Sprintf("%s frame %d", Printable(l.Source), l.Frame)
}

// summary counts each label, in order of its best score.
func summary(detections []vision.Detection) string {
	counts := map[string]int{}
	var labels []string
	for _, d := range detections {
		if counts[d.Label]++; counts[d.Label] == 1 {
			labels = append(labels, d.Label)
		}
	}
	if len(labels) == 0 {
		return "nothing found"
	}
	for i, label := range labels {
		labels[i] = fmt.Sprintf("%d %s", counts[label], Printable(label))
	}
	return strings.Join(labels, ", ")
}

// Printable quotes a name that would otherwise break the line or steer the terminal.
func Printable(name string) string {
	if name == "" || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

// printFault shows the nth fault of an input.
func printFault(out io.Writer, j *job, nth int) {
	switch {
	case nth <= maxFaultsShown:
		// A source's errors start with its name already.
		fmt.Fprintf(out, "gantry: %s: %s\n", j.place(), strings.TrimPrefix(j.err.Error(), j.Source+": "))
	case nth == maxFaultsShown+1:
		fmt.Fprintf(out, "gantry: %s: further faults are not shown\n", Printable(j.Source))
	}
}
