package yolo

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

// Choice is how a detector's boxes are chosen from its output.
type Choice string

// The choices. All but the first are for a head that gives one box for each object, and so needs no NMS.
const (
	Suppress Choice = ""
	// BestClass takes each anchor's best class.
	BestClass Choice = "best_class"
	// EveryClass takes every class of an anchor that scores well enough.
	EveryClass Choice = "every_class"
)

const (
	// choiceKey is the metadata in which a converted graph keeps its Choice, so that it can itself be a source.
	choiceKey  = "gantry_choice"
	usualPicks = 300
)

// picksBoxes reports whether a graph ends by picking its best boxes, as an NMS-free YOLO26 or YOLOv10 does.
func picksBoxes(model *graph.Model, classes int) bool {
	shape := model.Outputs[0].Shape
	return model.Metadata[choiceKey] == "" && (model.Metadata["end2end"] == "True" || hasOperator(model, "TopK") ||
		len(shape) == 3 && shape[1] == usualPicks && shape[2] == graph.PickColumns && classes != usualPicks-4)
}

func hasOperator(model *graph.Model, op string) bool {
	return slices.ContainsFunc(model.Nodes, func(n *graph.Node) bool { return n.Op == op })
}

// fromPicks leaves the picking to the ensemble if the head before it is proved, so that every engine can run the rest.
// Otherwise the graph is kept, and its picks are put in the form that the ensemble reads.
func fromPicks(model *graph.Model, size [2]int, names map[int]string) (*Network, error) {
	output := model.Outputs[0]
	if len(output.Shape) != 3 || output.Shape[2] != graph.PickColumns && output.Shape[2] != -1 {
		return nil, fmt.Errorf("an end-to-end model whose output is %v, not [batch, boxes, 6] as that of YOLO26 or YOLOv10", output.Shape)
	}
	before, everyClass, whyNot := model.BeforePicks()
	if whyNot == nil {
		var trunk *graph.Model
		var head *graph.Head
		if trunk, head, whyNot = splitHead(before, size); whyNot == nil {
			network, err := rebuild(trunk, head, size, names)
			return network.choosing(map[bool]Choice{true: EveryClass, false: BestClass}[everyClass]), err
		}
	}
	if len(names) == 0 {
		return nil, errors.Join(errors.New(`it picks its own boxes, and has no metadata "names" to say of how many classes`), whyNot)
	}
	classes := slices.Max(slices.Collect(maps.Keys(names))) + 1
	if classes < 1 || classes > maxClasses {
		return nil, fmt.Errorf("it has %d classes, and the limit is %d", classes, maxClasses)
	}
	b := graph.Extend(model)
	b.Scope = "picks"
	picks := b.Op("Cast", graph.Attributes{"to": graph.TypeCode(tensor.FP32)}, output.Name)
	model.Outputs = []graph.Value{{Name: b.SpreadPicks(picks, classes), Type: tensor.FP32, Shape: []int64{output.Shape[0], int64(4 + classes), -1}}}
	network, err := keep(model, size, names, whyNot)
	return network.choosing(BestClass), err
}

// choosing sets the Choice of a network, which may be nil.
func (n *Network) choosing(choice Choice) *Network {
	if n != nil && (choice == BestClass || choice == EveryClass) {
		if n.Graph.Metadata == nil {
			n.Graph.Metadata = map[string]string{}
		}
		n.Choice, n.Graph.Metadata[choiceKey] = choice, string(choice)
	}
	return n
}
