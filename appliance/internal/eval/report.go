package eval

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"gantry/appliance/internal/detect"
	"gantry/appliance/internal/eval/dataset"
)

// Report is what `gantry eval` prints.
type Report struct {
	Schema int `json:"schema"`
	Score
	Thresholds
	Format        string   `json:"label_format"`
	Images        int      `json:"images"`
	ImagesMissing int      `json:"images_missing"`
	ImagesLeftOut int      `json:"images_left_out"`
	Notes         []string `json:"notes"`
	Baseline      *Score   `json:"baseline,omitempty"`
	Gate          *Gate    `json:"gate,omitempty"`
}

// Score is one model's part of a report.
type Score struct {
	Model  string `json:"model"`
	Engine string `json:"engine"`
	Accuracy
	Unmatched Unmatched `json:"unmatched"`
}

// Remarks are what a reader must know to trust the figures.
func (r *Report) Remarks() []string {
	remarks := append([]string{}, r.Notes...)
	for _, score := range r.scores() {
		if names := score.Unmatched.Labels; len(names) > 0 {
			remarks = append(remarks, fmt.Sprintf("labelled classes that %s lacks, which score 0 unless --classes leaves them out: %d (%s)",
				score.Model, len(names), dataset.List(names)))
		}
		if names := score.Unmatched.Model; len(names) > 0 {
			remarks = append(remarks, fmt.Sprintf("classes of %s that the labels lack, which are not scored: %d (%s)", score.Model, len(names), dataset.List(names)))
		}
	}
	if r.Gate != nil {
		remarks = append(remarks, r.Gate.Warnings...)
	}
	return remarks
}

func (r *Report) scores() []*Score {
	if r.Baseline == nil {
		return []*Score{&r.Score}
	}
	return []*Score{&r.Score, r.Baseline}
}

func (r *Report) String() string {
	var text strings.Builder
	r.writeClasses(&text)
	fmt.Fprintf(&text, "\n%d pictures. Precision and recall are at confidence %g and IoU 0.5.\n", r.Images, r.WorkingConfidence)
	for _, s := range r.scores() {
		fmt.Fprintf(&text, "%s on %s: mAP %.3f, mAP50 %.3f, mAP75 %.3f; small %s, medium %s, large %s\n", detect.Printable(s.Model), s.Engine,
			s.MAP, s.MAP50, s.MAP75, figure(s.MAPSmall), figure(s.MAPMedium), figure(s.MAPLarge))
	}
	if r.Gate == nil {
		return text.String()
	}
	if s := r.Gate.Speed; s != nil {
		fmt.Fprintf(&text, "Time for a picture: %.1f ms against %.1f ms, %+.0f%% (between %+.0f%% and %+.0f%%, in %d rounds)\n",
			s.Ms, s.BaselineMs, 100*s.Slowdown, 100*s.Least, 100*s.Most, s.Rounds)
	}
	if r.Gate.Passed {
		text.WriteString("PASS\n")
	}
	for _, failure := range r.Gate.Failures {
		fmt.Fprintf(&text, "FAIL: %s\n", failure)
	}
	return text.String()
}

// writeClasses leaves out the classes that were neither labelled nor found.
func (r *Report) writeClasses(text *strings.Builder) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	end := "\n"
	if r.Baseline != nil {
		end = "\tbaseline AP\n"
	}
	fmt.Fprint(table, "class\tobjects\tfound\tfalse\tprecision\trecall\tAP50\tAP", end)
	row := func(c Class, baseline func() *float64) {
		if r.Baseline != nil {
			end = "\t" + figure(baseline()) + "\n"
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\t%s\t%s%s", detect.Printable(c.Name), c.Objects, c.TruePositives, c.FalsePositives,
			figure(c.Precision), figure(c.Recall), figure(c.AP50), figure(c.AP), end)
	}
	for i, class := range r.Classes {
		if class.Objects+class.FalsePositives > 0 {
			row(class, func() *float64 { return r.Baseline.Classes[i].AP })
		}
	}
	row(Class{"all", &r.MAP, &r.MAP50, r.Counts}, func() *float64 { return &r.Baseline.MAP })
	_ = table.Flush() // a Builder takes everything
}

func figure(value *float64) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprintf("%.3f", *value)
}
