// Licences prints the licence of everything that a package of Gantry links or ships, and fails on one that may not
// be shipped under Apache-2.0.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// A component is someone else's work, with the files that state its terms.
type component struct {
	name  string
	files []string
}

func main() {
	program := flag.String("program", "", "the Go package of the program")
	libjpeg := flag.String("libjpeg", "", "the copyright file of the libjpeg-turbo that is linked")
	onnxruntime := flag.String("onnxruntime", "", "the folder with ONNX Runtime's LICENSE and ThirdPartyNotices.txt")
	flag.Parse()
	components, err := linked(*program)
	if err == nil {
		err = write(os.Stdout, append(components,
			component{"libjpeg-turbo", []string{*libjpeg}},
			component{"ONNX Runtime", []string{filepath.Join(*onnxruntime, "LICENSE"), filepath.Join(*onnxruntime, "ThirdPartyNotices.txt")}}))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "licences: %v\n", err)
		os.Exit(1)
	}
}

const preface = `Gantry is under the Apache License 2.0. It contains the works below, each under its own terms.
This software is based in part on the work of the Independent JPEG Group.

`

// write prints a summary and then every text, or nothing if any component is refused.
func write(to io.Writer, components []component) error {
	var summary, texts strings.Builder
	var faults []error
	for _, c := range components {
		var own []byte
		for _, file := range c.files {
			text, err := os.ReadFile(file)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			own = fmt.Appendf(own, "\n---- %s ----\n\n%s\n", filepath.Base(file), text)
		}
		terms, err := judge(c.name, recognise(own))
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", c.name, err))
		}
		fmt.Fprintf(&summary, "%s: %s\n", c.name, terms)
		fmt.Fprintf(&texts, "\n%s\n%s\n%[1]s\n%[3]s", strings.Repeat("=", 79), c.name, own)
	}
	if len(faults) > 0 {
		return errors.Join(faults...)
	}
	_, err := io.WriteString(to, preface+summary.String()+texts.String())
	return err
}
