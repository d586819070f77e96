// Package models holds the text that `gantry model add` writes into a model repository. It never holds weights.
package models

import (
	"embed"
	"io/fs"
)

//go:embed common detector classifier plain
var templates embed.FS

// Templates returns the files, which are in the syntax of text/template, a folder for each kind of model.
// What a kind lacks is in the folder common.
func Templates() fs.FS { return templates }
