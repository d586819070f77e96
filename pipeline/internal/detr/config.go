package detr

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"gantry/internal/textfile"
)

const maxConfigBytes = 16 << 20

// config is what config.json says that the tensors' shapes do not.
type config struct {
	ModelType     string         `json:"model_type"`
	Architectures []string       `json:"architectures"`
	Labels        map[int]string `json:"id2label"`
	EncoderHeads  int64          `json:"encoder_attention_heads"`
	DecoderHeads  int64          `json:"decoder_attention_heads"`
	Activation    string         `json:"activation_function"`
	Positions     string         `json:"position_embedding_type"`
	Dilation      bool           `json:"dilation"`
	AuxiliaryLoss bool           `json:"auxiliary_loss"`
	Backbone      struct {
		// StrideFirst moves a ResNet block's stride from its 3x3 convolution to the one before.
		StrideFirst       bool `json:"downsample_in_bottleneck"`
		StridedFirstStage bool `json:"downsample_in_first_stage"`
		OutputStride      int  `json:"output_stride"`
	} `json:"backbone_config"`
}

func defaultConfig() config {
	return config{ModelType: "detr", EncoderHeads: 8, DecoderHeads: 8, Activation: "relu", Positions: "sine"}
}

// readConfig reports whether the folder has a config.json. Without one the result is detr-resnet-50's, less labels.
func readConfig(dir string) (c config, found bool, err error) {
	c = defaultConfig()
	path := filepath.Join(dir, "config.json")
	if found, err = readJSON(path, &c); err != nil {
		return c, found, err
	}
	if fault := c.unsupported(); fault != "" {
		return c, found, fmt.Errorf("%s has %s; %s", path, fault, supported)
	}
	return c, found, nil
}

func (c config) unsupported() string {
	switch {
	case c.ModelType != "detr":
		return fmt.Sprintf("model_type %q", c.ModelType)
	case len(c.Architectures) > 0 && !slices.Contains(c.Architectures, "DetrForObjectDetection"):
		return fmt.Sprintf("architectures %q", c.Architectures)
	case c.Activation != "relu":
		return fmt.Sprintf("activation_function %q", c.Activation)
	case c.Positions != "sine":
		return fmt.Sprintf("position_embedding_type %q", c.Positions)
	case c.Dilation || (c.Backbone.OutputStride != 0 && c.Backbone.OutputStride != 32):
		return "a dilated backbone"
	case c.Backbone.StrideFirst || c.Backbone.StridedFirstStage:
		return "a backbone with its strides moved"
	case c.EncoderHeads < 1 || c.DecoderHeads < 1:
		return "no attention heads"
	}
	return ""
}

// preprocessing is preprocessor_config.json.
type preprocessing struct {
	Normalize bool       `json:"do_normalize"`
	Mean      [3]float32 `json:"image_mean"`
	Deviation [3]float32 `json:"image_std"`
	// Size is an object, or in older files the shortest edge, beside MaxSize.
	Size    json.RawMessage `json:"size"`
	MaxSize int             `json:"max_size"`

	shortestEdge, longestEdge int
}

// readPreprocessing gives transformers' defaults, which are detr-resnet-50's, for whatever the folder does not say.
func readPreprocessing(dir string) (preprocessing, error) {
	p := preprocessing{
		Normalize: true, Mean: [3]float32{0.485, 0.456, 0.406}, Deviation: [3]float32{0.229, 0.224, 0.225},
		Size: json.RawMessage("800"), MaxSize: 1333,
	}
	path := filepath.Join(dir, "preprocessor_config.json")
	if _, err := readJSON(path, &p); err != nil {
		return p, err
	}
	if !p.Normalize {
		p.Mean, p.Deviation = [3]float32{}, [3]float32{1, 1, 1}
	}
	if slices.Min(p.Deviation[:]) <= 0 {
		return p, fmt.Errorf("%s has image_std %v; it needs three numbers above 0", path, p.Deviation)
	}
	if p.shortestEdge, p.longestEdge = p.edges(); p.shortestEdge < 1 {
		return p, fmt.Errorf(`%s has a size that Gantry does not take; write it as {"shortest_edge": 800, "longest_edge": 1333}`, path)
	}
	return p, nil
}

// edges returns zeros for a size that is not a pair of limits on the two edges.
func (p preprocessing) edges() (shortest, longest int) {
	size := struct {
		Shortest  int `json:"shortest_edge"`
		Longest   int `json:"longest_edge"`
		MaxHeight int `json:"max_height"`
		MaxWidth  int `json:"max_width"`
	}{Longest: p.MaxSize}
	if json.Unmarshal(p.Size, &size.Shortest) != nil && json.Unmarshal(p.Size, &size) != nil {
		return 0, 0
	}
	if size.Shortest == 0 {
		return min(size.MaxHeight, size.MaxWidth), max(size.MaxHeight, size.MaxWidth)
	}
	return min(size.Shortest, size.Longest), size.Longest
}

// readJSON leaves value alone if there is no such file.
func readJSON(path string, value any) (found bool, err error) {
	text, err := textfile.Read(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	err = json.Unmarshal([]byte(text), value)
	var syntax *json.SyntaxError
	if errors.As(err, &syntax) {
		path = fmt.Sprintf("%s:%d", path, 1+strings.Count(text[:syntax.Offset], "\n"))
	}
	if err != nil {
		return true, fmt.Errorf("%s: %w; mend the file, or copy it again", path, err)
	}
	return true, nil
}
