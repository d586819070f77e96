package kserve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// The places in the decode step's layout of the upright picture's full size.
const layoutSourceWidth, layoutSourceHeight = 2, 3

// pictureAnswer is what a detector's answer and a classifier's begin with.
type pictureAnswer struct {
	Width  int    `json:"width"`
	Height int    `json:"height"`
	Model  string `json:"model"`
}

type detectorAnswer struct {
	pictureAnswer
	Detections []vision.Detection `json:"detections"`
	Version    int64              `json:"model_version,string"`
}

// classifierAnswer has no detections, of which an empty list would read as an empty room.
type classifierAnswer struct {
	pictureAnswer
	Label      string  `json:"label"`
	ClassID    int32   `json:"class_id"`
	Confidence float32 `json:"confidence"`
	Version    int64   `json:"model_version,string"`
}

func (h *httpServer) detect(x *httpExchange) error {
	if h.draining() {
		return errDraining
	}
	ticket, err := h.admit(x)
	if err != nil {
		return err
	}
	defer ticket.release()
	reader := h.newReader(x, ticket)
	defer reader.release()
	if err := reader.inflate(x); err != nil {
		return err
	}
	request, err := readDetectRequest(x, &reader)
	if err != nil {
		return err
	}
	model, err := h.acquirePictureModel(request.settings.Get("model"))
	if err != nil {
		return err
	}
	defer model.Release()
	answer, err := h.answerPicture(x.r.Context(), model, request)
	if err != nil {
		return err
	}
	return x.writeJSON(http.StatusOK, answer)
}

func (h *httpServer) findObjects(ctx context.Context, model pictureModel, request *detectRequest) (any, error) {
	labels := model.Labels()
	if err := model.checkLabels(); err != nil {
		return nil, err
	}
	boxSpace, err := model.boxSpace()
	if err != nil {
		return nil, err
	}
	thresholds, err := request.thresholds()
	if err != nil {
		return nil, err
	}
	wanted, err := request.classes(labels)
	if err != nil {
		return nil, err
	}
	picture, outputs, err := h.lookAt(ctx, model, request.file, thresholds, "boxes", "scores", "class_ids")
	if err != nil {
		return nil, err
	}
	defer outputs.Release()
	boxes, scores := tensor.Values[float32](outputs["boxes"]), tensor.Values[float32](outputs["scores"])
	ids := tensor.Values[int32](outputs["class_ids"])
	if len(boxes) != 4*len(ids) || len(scores) != len(ids) {
		return nil, fmt.Errorf("model %s gave %d box corners and %d scores for %d objects", picture.Model, len(boxes), len(scores), len(ids))
	}
	answer := detectorAnswer{picture, []vision.Detection{}, model.Version()}
	for i, id := range ids {
		if id < 0 || int(id) >= len(labels) {
			return nil, fmt.Errorf("model %s found class %d, but has %d labels; give labels.txt a line for each class", picture.Model, id, len(labels))
		}
		found := vision.Detection{Label: labels[id], ClassID: int(id), Score: scores[i], Box: [4]float32(boxes[4*i:])}
		if boxSpace != nil {
			found.Box = boxSpace.SourceBox(found.Box, picture.Width, picture.Height)
		}
		// An empty label stands for nothing.
		if found.Label != "" && (len(wanted) == 0 || wanted[found.Label]) {
			answer.Detections = append(answer.Detections, found)
		}
	}
	return answer, nil
}

func (h *httpServer) findLabel(ctx context.Context, model pictureModel, request *detectRequest) (any, error) {
	for name := range request.settings {
		if name != "model" {
			return nil, invalid("model %s is a classifier, which gives one label for the picture; leave %s out", model.shortName(), name)
		}
	}
	picture, outputs, err := h.lookAt(ctx, model, request.file, nil, "label", "confidence", "class_id")
	if err != nil {
		return nil, err
	}
	defer outputs.Release()
	labels, confidences, ids := outputs["label"].Elements(), tensor.Values[float32](outputs["confidence"]), tensor.Values[int32](outputs["class_id"])
	if len(labels) == 0 || len(confidences) == 0 || len(ids) == 0 {
		return nil, fmt.Errorf("model %s gave no class", picture.Model)
	}
	return classifierAnswer{picture, string(labels[0]), ids[0], confidences[0], model.Version()}, nil
}

// lookAt runs the decode step apart from the rest of the ensemble, as only that step knows the picture's size.
// Both are in one turn, so requests that wait hold no decoded picture. The caller releases the outputs.
func (h *httpServer) lookAt(ctx context.Context, model pictureModel, file *tensor.Buffer, values parameters, wanted ...string) (pictureAnswer, infer.Tensors, error) {
	picture := pictureAnswer{Model: model.shortName()}
	if !model.inTurn {
		leave, err := h.turns.enter(ctx, model.Model, 0)
		if err != nil {
			return picture, nil, err
		}
		defer leave()
	}
	decoded, err := decodePicture(ctx, model, file)
	if err != nil {
		return picture, nil, err
	}
	defer decoded.Release()
	layout := tensor.Values[int32](decoded["layout"])
	picture.Width, picture.Height = int(layout[layoutSourceWidth]), int(layout[layoutSourceHeight])
	request := &infer.Request{Inputs: infer.Tensors{}, Outputs: wanted, Parameters: values}
	for own, inEnsemble := range model.decoded {
		request.Inputs[inEnsemble] = decoded[own]
	}
	outputs, err := model.Infer(ctx, request)
	if err != nil {
		return picture, nil, err
	}
	for _, info := range model.Description().Outputs {
		output := outputs[info.Name]
		if output == nil {
			continue
		}
		if err = output.Fetch(); output.Type != info.Type { // as a Python step may give it
			err = fmt.Errorf("model %s gave %s as %s, and must give it as %s", picture.Model, info.Name, output.Type, info.Type)
		}
		if err != nil {
			outputs.Release()
			return picture, nil, err
		}
	}
	return picture, outputs, nil
}

func decodePicture(ctx context.Context, model pictureModel, file *tensor.Buffer) (infer.Tensors, error) {
	image, err := tensor.View(file, tensor.Bytes, 1)
	if err != nil {
		return nil, err
	}
	defer image.Release()
	decoded, err := model.decoder.Infer(ctx, &infer.Request{Inputs: infer.Tensors{"image_raw": image}})
	if errors.Is(err, infer.ErrInvalid) {
		return nil, fmt.Errorf("%w. With curl, use --data-binary @FILE or -F image=@FILE: -d damages a picture", err)
	}
	return decoded, err
}
