package serve

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"gantry/internal/spelling"
)

// ErrHelp is Parse's answer to --help.
var ErrHelp = errors.New("help was asked for")

// flag is one of tritonserver's, or of ours. Go's flag parsers cannot read them, as a boolean takes a value.
type flag struct {
	name  string
	value value
	help  string
}

type section struct {
	title string
	flags []flag
}

// Parse reads a command line. With asTriton it takes Triton's defaults, and flags cut short, as Triton does.
func Parse(args []string, asTriton bool) (*Settings, error) {
	s := defaults(asTriton)
	var flags []flag
	for _, section := range s.sections() {
		flags = append(flags, section.flags...)
	}
	for previous := ""; len(args) > 0; {
		written, text, hasValue := strings.Cut(args[0], "=")
		args = args[1:]
		if written == "--help" || written == "-h" {
			return nil, ErrHelp
		}
		if !strings.HasPrefix(written, "-") {
			return nil, strayArgument(previous)
		}
		f, err := find(flags, written, asTriton)
		if err != nil {
			return nil, err
		}
		if !hasValue && f.value.form != "" && len(args) > 0 && !strings.HasPrefix(args[0], "--") {
			text, hasValue, args = args[0], true, args[1:]
		}
		if err := f.set(text, hasValue); err != nil {
			return nil, fmt.Errorf("--%s: %w", f.name, err)
		}
		s.given[f.name], previous = true, f.name
	}
	return s, s.settle()
}

// strayArgument does not repeat the argument, which may be half of a secret that lost its quotes.
func strayArgument(previous string) error {
	if previous == "" {
		return errors.New("the first argument is not a flag; name the models' folder with --model-repository")
	}
	return fmt.Errorf("an argument after --%s is not a flag; repeat a flag to give it two values, and quote a value with spaces", previous)
}

func (f flag) set(text string, hasValue bool) error {
	switch {
	case !hasValue && (f.value.form == boolForm || f.value.form == ""):
		text = "true"
	case text == "":
		return fmt.Errorf("needs a value, as %s", f.value.form)
	}
	return f.value.set(text)
}

func find(flags []flag, written string, abbreviated bool) (flag, error) {
	var names, longer []string
	for _, f := range flags {
		name := "--" + f.name
		if name == written {
			return f, nil
		}
		if names = append(names, name); strings.HasPrefix(name, written) {
			longer = append(longer, name)
		}
	}
	if abbreviated && len(longer) == 1 {
		return flags[slices.Index(names, longer[0])], nil
	}
	return flag{}, fmt.Errorf("unknown flag %s; %s", written, spelling.Advice(written, names, "flags"))
}

// Usage lists the flags.
func Usage(to io.Writer, command string) {
	fmt.Fprintf(to, "Usage: %s --model-repository DIR [flags]\n\nServes a Triton model repository, with tritonserver's flags. "+
		"Write --flag=value or --flag value.\nA BOOL is true, on, 1, false, off or 0. A flag marked + may be repeated.\n", command)
	for _, section := range defaults(false).sections() {
		fmt.Fprintf(to, "\n%s:\n", section.title)
		table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
		for _, f := range section.flags {
			fmt.Fprintf(table, "  --%s %s\t%s\n", f.name, f.value.form, f.help)
		}
		table.Flush()
	}
}
