package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Report is the whole outcome, and the output of `gantry doctor --json`.
type Report struct {
	Schema    int      `json:"schema"`
	Version   string   `json:"version"`
	Cards     []Card   `json:"cards"`
	Driver    Driver   `json:"driver"`
	Libraries []Part   `json:"libraries"`
	Decoders  []Part   `json:"decoders"`
	Engines   []Engine `json:"engines"`
	Faults    []Fault  `json:"faults"`
}

// Status says whether a thing works, and if not, why.
type Status struct {
	OK     bool   `json:"ok"`
	Reason string `json:"reason,omitempty"`
}

func statusOf(err error) Status {
	if err != nil {
		return Status{Reason: err.Error()}
	}
	return Status{OK: true}
}

// Card is one NVIDIA GPU.
type Card struct {
	Name string `json:"name"`
	Status
	Compute  string `json:"compute,omitempty"`
	FreeMiB  int    `json:"free_mib,omitempty"`
	TotalMiB int    `json:"total_mib,omitempty"`
}

// Driver is NVIDIA's.
type Driver struct {
	Status
	Version string `json:"version,omitempty"`
	// CUDA is the newest release that it serves.
	CUDA string `json:"cuda,omitempty"`
	Path string `json:"path,omitempty"`
}

// Part is a library or a decoder.
type Part struct {
	Name string `json:"name"`
	Status
	Version string `json:"version,omitempty"`
	Path    string `json:"path,omitempty"`
}

// Engine says whether an engine starts, and how it did with the model if one was given.
type Engine struct {
	Name string `json:"name"`
	Status
	Model *Trial `json:"model,omitempty"`
}

// Trial is one model on one engine.
type Trial struct {
	Status
	Precision string `json:"precision,omitempty"`
	SelfTest  string `json:"self_test,omitempty"`
}

// Fault is something to mend, and how.
type Fault struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// CanRun reports whether any engine runs, and takes the model if one was given.
func (r Report) CanRun() bool {
	return slices.ContainsFunc(r.Engines, func(e Engine) bool { return e.OK && (e.Model == nil || e.Model.OK) })
}

// WriteText writes the report for a person.
func (r Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name string, s Status, details ...string) {
		verdict := "ok"
		if !s.OK {
			verdict = "no"
		}
		details = slices.DeleteFunc(append(details, s.Reason), func(detail string) bool { return detail == "" })
		if text := strings.Join(strings.Fields(strings.Join(details, ", ")), " "); text != "" {
			verdict += "  " + text
		}
		fmt.Fprintf(table, "  %s\t%s\n", name, verdict)
	}
	fmt.Fprintf(table, "Gantry %s\n\nGPU\n", r.Version)
	for _, card := range r.Cards {
		row(card.Name, card.Status, prefixed("compute ", card.Compute), card.memory())
	}
	row("driver", r.Driver.Status, r.Driver.Version, prefixed("up to CUDA ", r.Driver.CUDA), r.Driver.Path)
	fmt.Fprintln(table, "\nLibraries")
	for _, part := range r.Libraries {
		row(part.Name, part.Status, part.Version, part.Path)
	}
	fmt.Fprintln(table, "\nDecoders")
	for _, part := range r.Decoders {
		row(part.Name, part.Status, part.Version, part.Path)
	}
	fmt.Fprintln(table, "\nEngines")
	for _, engine := range r.Engines {
		row(engine.Name, engine.Status)
		if trial := engine.Model; trial != nil {
			row("  with the model", trial.Status, trial.Precision, prefixed("self-test: ", trial.SelfTest))
		}
	}
	if len(r.Faults) > 0 {
		fmt.Fprintln(table, "\nFaults") // the demo shows all from this line on
	}
	for _, fault := range r.Faults {
		fmt.Fprintf(table, "  %s\n    -> %s\n", fault.Problem, strings.ReplaceAll(fault.Remedy, "\n", "\n       "))
	}
	return table.Flush()
}

func (c Card) memory() string {
	if c.TotalMiB == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d MiB free", c.FreeMiB, c.TotalMiB)
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
