package repository

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"

	"gantry/internal/tritonpb/configpb"
)

// parseConfigJSON reads the config of a load call.
func parseConfigJSON(text string) (*config, error) {
	c := &config{ModelConfig: &configpb.ModelConfig{}, path: "config"}
	if err := protojson.Unmarshal([]byte(text), c.ModelConfig); err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	return c, nil
}
