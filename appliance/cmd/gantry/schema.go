package main

import (
	"os"

	"gantry/appliance/internal/config/schema"
)

type schemaCommand struct{}

func (schemaCommand) Run() error { return schema.Write(os.Stdout) }
