package main

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"gantry/appliance/internal/serve"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"The shell: ${enum}."`
}

func (c *completionCommand) Run(parsed *kong.Context) error {
	return writeCompletion(os.Stdout, c.Shell, parsed.Model)
}

func writeCompletion(to io.Writer, shell string, application *kong.Application) error {
	return completionScripts.ExecuteTemplate(to, shell, completionsBelow(application.Node, application.Name))
}

// completions are what may follow one command, such as "gantry model add".
type completions struct {
	Path         string
	Words, Flags []completion
	// Files says that it has an argument which may be any word.
	Files bool
}

type completion struct {
	Name, Help string
	TakesValue bool
	Choices    []string
}

func completionsBelow(node *kong.Node, path string) []completions {
	own := completions{Path: path}
	var below []completions
	for _, child := range node.Children {
		if !child.Hidden {
			own.Words = append(own.Words, completion{Name: child.Name, Help: child.Help})
			below = append(below, completionsBelow(child, path+" "+child.Name)...)
		}
	}
	for _, argument := range node.Positional {
		own.Files = own.Files || argument.Enum == ""
		for _, choice := range choicesOf(argument) {
			own.Words = append(own.Words, completion{Name: choice})
		}
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		own.Flags = append(own.Flags, completion{"--" + flag.Name, flag.Help, !flag.IsBool(), choicesOf(flag.Value)})
	}
	// These two are read before kong sees them.
	switch path {
	case "gantry":
		own.Flags = append(own.Flags, completion{Name: "--version", Help: "Print the version."})
	case "gantry serve":
		own.Flags, own.Files = serveCompletions(), false
	}
	return append([]completions{own}, below...)
}

func choicesOf(value *kong.Value) []string {
	if value.Enum == "" {
		return nil
	}
	return slices.DeleteFunc(value.EnumSlice(), func(choice string) bool { return choice == "" })
}

// serveCompletions reads the flags from the help of `gantry serve`, which has a parser of its own.
func serveCompletions() []completion {
	var usage strings.Builder
	serve.Usage(&usage, "gantry serve")
	flags := []completion{{Name: "--help"}}
	for _, match := range regexp.MustCompile(`(?m)^ +(--[a-z0-9-]+)(?:[ =](\S+))?`).FindAllStringSubmatch(usage.String(), -1) {
		flag := completion{Name: match[1], TakesValue: match[2] != ""}
		if strings.Contains(match[2], "|") {
			flag.Choices = strings.Split(match[2], "|")
		}
		flags = append(flags, flag)
	}
	return flags
}
