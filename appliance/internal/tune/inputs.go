package tune

import (
	"bytes"
	"image"
	"image/jpeg"
	"slices"

	"gantry/appliance/internal/load"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// pictureInput is where the ensembles of `gantry model add` take a picture's file, for which random bytes will not do.
const pictureInput = "image_raw"

func (w *worker) makesUpPicture() bool {
	return w.Inputs.Images == "" && w.Inputs.Data == "" && slices.ContainsFunc(w.model.Description().Inputs, func(in infer.TensorInfo) bool {
		return in.Name == pictureInput && in.Type == tensor.Bytes && slices.Equal(in.Shape, []int64{1})
	})
}

func (w *worker) makeInputs() ([]infer.Tensors, error) {
	requests, err := load.MakeInputs(w.model.Description().Inputs, w.model.MaxBatchSize(), w.Inputs)
	if err != nil || !w.makesUpPicture() {
		return requests, err
	}
	picture := image.NewRGBA(image.Rect(0, 0, 1280, 720))
	for i := range picture.Pix {
		x, y, channel := i%picture.Stride/4, i/picture.Stride, i%4
		picture.Pix[i] = uint8(x/8*(channel+1) + y/4 + (x^y)%16)
	}
	var file bytes.Buffer
	err = jpeg.Encode(&file, picture, nil)
	for _, inputs := range requests {
		inputs[pictureInput] = tensor.FromElements(file.Bytes())
	}
	return requests, err
}
