package cuda

import (
	"context"
	"fmt"
	"math"

	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/cudnn"
)

// program is a model planned for one shape and batch size.
type program struct {
	*layers.Layout
	plans          plans
	workspaceBytes int
	// These three are the shelf's, under its lock. A draft has plans that tuning may improve.
	draft    bool
	uses     int
	lastUsed int64
	// bound has an entry for each lane, which only that lane touches.
	bound []binding
}

// binding is a program recorded as a CUDA graph over one lane's memory.
type binding struct {
	*layers.Layout
	format
	arena, workspace gpu.Address
	graph            *gpu.Graph
}

func (r *replica) newProgram(ctx context.Context, shape layers.Shape, tune bool) (*program, error) {
	layout, err := r.layout(shape)
	if err != nil {
		return nil, err
	}
	convolutions := map[cudnn.Convolution]string{}
	for _, layer := range r.model.network.Layers {
		if layer.Kind == layers.Conv && layer != r.model.stem {
			convolutions[convolutionOf(layer, layout, r.format)] = layer.Name
		}
	}
	p := &program{Layout: layout, bound: make([]binding, cap(r.idle))}
	if p.plans, err = r.planAll(ctx, convolutions, tune); err != nil {
		return nil, err
	}
	for _, plan := range p.plans {
		p.workspaceBytes = max(p.workspaceBytes, plan.WorkspaceBytes)
		p.draft = p.draft || plan.method.draft
	}
	return p, nil
}

// layout spends memory on running branches side by side only where the batch is too small to fill the card,
// and the card has plenty.
func (r *replica) layout(shape layers.Shape) (*layers.Layout, error) {
	const largestApart, apartShare, largestShare = 2, 64, 4
	layout, err := r.model.layout(shape)
	if err != nil {
		return nil, err
	}
	if bytes := layout.Elements * r.elementBytes(); bytes > r.totalBytes/largestShare {
		return nil, fmt.Errorf("%dx%d needs %d MiB, over a quarter of the card: %w", shape.Width, shape.Height, bytes>>20, gpu.ErrOutOfMemory)
	}
	if shape.Batch <= largestApart {
		if apart, err := r.model.network.Layout(shape, true); err == nil && apart.Elements*r.elementBytes() <= r.totalBytes/apartShare {
			return apart, nil
		}
	}
	return layout, nil
}

func (p *program) closeGraphs() {
	for _, bound := range p.bound {
		if bound.graph != nil {
			bound.graph.Close()
		}
	}
}

func convolutionOf(layer *layers.Layer, layout *layers.Layout, f format) cudnn.Convolution {
	shapeOf := func(v layers.View) cudnn.Map {
		at := layout.Map(v)
		return cudnn.Map{Height: at.Height, Width: at.Width, Channels: v.Padded, Pitch: at.Pitch}
	}
	w := layer.Window
	c := cudnn.Convolution{
		Half: f.half(), Batch: layout.Batch, Input: shapeOf(layer.Input), Output: shapeOf(layer.Output),
		Kernel: w.Kernel, Stride: w.Stride, Dilation: w.Dilation, PadBefore: w.PadBefore, PadAfter: w.PadAfter,
		Groups: layer.Groups, Bias: true, SiLU: layer.Activation == layers.SiLU,
	}
	if layer.Second.Exists() {
		c.ResidualPitch = layout.Map(layer.Second).Pitch
	}
	return c
}

// bind makes room for the program in the lane's arena, and records it there unless that has been done.
func (r *replica) bind(p *program, l *lane) (*binding, error) {
	fresh := binding{Layout: p.Layout, format: r.format}
	err := l.arena.divide(part{&fresh.arena, p.Elements * r.elementBytes()}, part{&fresh.workspace, p.workspaceBytes})
	if err != nil {
		return nil, err
	}
	bound := &p.bound[l.index]
	if bound.graph != nil && bound.arena == fresh.arena {
		return bound, nil
	}
	r.recording.Lock()
	defer r.recording.Unlock()
	if fresh.graph, err = r.capture(1, func() error { return r.queueLayers(p, &fresh) }); err != nil {
		return nil, err
	}
	if bound.graph != nil {
		bound.graph.Close()
	}
	*bound = fresh
	return bound, nil
}

func (b *binding) locate(v layers.View) deviceMap {
	if !v.Exists() {
		return deviceMap{}
	}
	at := b.Map(v)
	return deviceMap{b.arena.Plus(at.Offset * b.elementBytes()), int32(at.Pitch), int32(at.Height), int32(at.Width), int32(v.Channels)}
}

func (b *binding) head(m *model) deviceHead {
	head := deviceHead{bins: int32(m.head.Bins)}
	for i := range head.levels {
		if i >= len(m.head.Levels) {
			head.levels[i].firstAnchor = math.MaxInt32
			continue
		}
		level := m.head.Levels[i]
		box := b.locate(m.network.Outputs[level.Box])
		head.levels[i] = deviceLevel{box, b.locate(m.network.Outputs[level.Class]), head.anchors, int32(level.Stride)}
		head.anchors += int32(box.pixels())
	}
	return head
}
