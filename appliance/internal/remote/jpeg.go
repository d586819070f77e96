package remote

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"slices"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	jpegQuality    = 95
	ensembleSuffix = "_pipeline"
	imageInput     = "image_raw"
	// boxRows come before the classes' scores in a detector's output: centre x, centre y, width and height.
	boxRows = 4
)

// detections are the outputs of the ensemble that `gantry model add` writes around a detector.
var detections = []infer.TensorInfo{
	{Name: "boxes", Type: tensor.FP32, Shape: []int64{-1, 4}},
	{Name: "scores", Type: tensor.FP32, Shape: []int64{-1}},
	{Name: "class_ids", Type: tensor.Int32, Shape: []int64{-1}},
}

func checkDetector(d infer.Description) error {
	if !d.Decoupled && len(d.Inputs) == 1 && len(d.Outputs) == 1 {
		in, out := d.Inputs[0], d.Outputs[0]
		if in.Type == tensor.FP32 && len(in.Shape) == 4 && in.Shape[1] == 3 && out.Type == tensor.FP32 && len(out.Shape) == 3 && out.Shape[1] > boxRows {
			return nil
		}
	}
	return errors.New("jpeg is for a detector's network, which takes FP32 [batch, 3, height, width] and gives " +
		"FP32 [batch, 4 + classes, anchors] for a known number of classes; send tensors instead")
}

// detectByJPEG stands in for a detector's network at a small part of the traffic. It sends each input picture to the
// server's whole ensemble, and returns the boxes as predictions with an anchor for each.
func detectByJPEG(request *infer.Request, network infer.Description, send func(*infer.Request) (infer.Tensors, error)) (infer.Tensors, error) {
	images, out := request.Inputs[network.Inputs[0].Name], network.Outputs[0]
	if err := images.Fetch(); err != nil {
		return nil, err
	}
	height, width, anchors := int(images.Shape[2]), int(images.Shape[3]), int64(1)
	var answers []infer.Tensors
	defer func() {
		for _, answer := range answers {
			answer.Release()
		}
	}()
	if images.Size() == 0 {
		return nil, infer.Errorf(infer.ErrInvalid, "input '%s' is empty", network.Inputs[0].Name)
	}
	for planes := range slices.Chunk(tensor.Values[float32](images), 3*height*width) {
		file, err := encodeJPEG(planes, width, height)
		if err != nil {
			return nil, infer.Errorf(infer.ErrInvalid, "%w", err)
		}
		picture := *request
		picture.Inputs, picture.Outputs = infer.Tensors{imageInput: tensor.FromElements(file)}, nil
		answer, err := send(&picture)
		if picture.Inputs.Release(); err != nil {
			return nil, err
		}
		answers = append(answers, answer)
		if err := checkOutputs(answer, detections); err != nil {
			return nil, err
		}
		anchors = max(anchors, answer["scores"].Shape[0])
	}
	if out.Shape[2] > 0 {
		anchors = out.Shape[2]
	}
	buffer := tensor.Wrap(make([]byte, 4*images.Shape[0]*out.Shape[1]*anchors))
	defer buffer.Release()
	predictions, err := tensor.View(buffer, tensor.FP32, images.Shape[0], out.Shape[1], anchors)
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		size := int(out.Shape[1] * anchors)
		if err := predict(tensor.Values[float32](predictions)[i*size:][:size], int(anchors), answer); err != nil {
			predictions.Release()
			return nil, infer.Errorf(v2client.ErrMalformed, "its answer differs: %w", err)
		}
	}
	return infer.Tensors{out.Name: predictions}, nil
}

// encodeJPEG takes planes of red, green and blue, from 0 to 1.
func encodeJPEG(planes []float32, width, height int) ([]byte, error) {
	canvas := image.NewRGBA(image.Rect(0, 0, width, height))
	for channel := range 3 {
		for i, level := range planes[channel*width*height:][:width*height] {
			canvas.Pix[4*i+channel] = uint8(min(max(int32(level*255+0.5), 0), 255))
		}
	}
	var file bytes.Buffer
	err := jpeg.Encode(&file, canvas, &jpeg.Options{Quality: jpegQuality})
	return file.Bytes(), err
}

// predict fills in one picture's rows, which start as zeros.
func predict(rows []float32, anchors int, answer infer.Tensors) error {
	boxes, scores, classes := tensor.Values[float32](answer["boxes"]), tensor.Values[float32](answer["scores"]), tensor.Values[int32](answer["class_ids"])
	if len(boxes) != 4*len(scores) || len(classes) != len(scores) {
		return fmt.Errorf("it has %d boxes, %d scores and %d classes", len(boxes)/4, len(scores), len(classes))
	}
	for i, class := range classes[:min(len(classes), anchors)] {
		if known := len(rows)/anchors - boxRows; class < 0 || int(class) >= known {
			return fmt.Errorf("it found class %d, and the model has %d classes", class, known)
		}
		x1, y1, x2, y2 := boxes[4*i], boxes[4*i+1], boxes[4*i+2], boxes[4*i+3]
		for row, value := range [boxRows]float32{(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1} {
			rows[row*anchors+i] = value
		}
		rows[(boxRows+int(class))*anchors+i] = scores[i]
	}
	return nil
}
