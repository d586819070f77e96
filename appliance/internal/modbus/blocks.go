package modbus

import (
	"iter"

	"gantry/appliance/internal/feed"
)

// The kinds of Block.
const (
	KindBox        = "box"
	KindCamera     = "camera"
	KindZone       = "zone"
	KindLine       = "line"
	KindRule       = "rule"
	KindClassifier = "classifier"
)

// The map is promised for ever: give a meaning only to a spare register, and never change a length.
const (
	// boxStart is clear of round numbers, and within reach of drivers that stop at 49999.
	boxStart  = 9960
	boxLength = 30

	cameraCounts     = 7 // the offset of the first class
	zoneCounts       = 6
	lineLength       = 10
	ruleLength       = 5
	classifierLength = 5
)

// Block is the run of registers that one modbus_address takes, spare ones included.
type Block struct {
	// Name is that of the camera, zone, line, rule or classifier. The box has neither it nor Camera.
	Camera, Kind, Name string
	Start, Length      int

	// classes have a register each.
	classes []string
}

var boxBlock = Block{Kind: KindBox, Start: boxStart, Length: boxLength}

// Blocks lists the box's block, and then those that have an address. They may overlap, or run past Addresses.
func Blocks(cameras []feed.Camera) []Block {
	blocks := []Block{boxBlock}
	for i := range cameras {
		for block := range blocksOf(&cameras[i]) {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func blocksOf(c *feed.Camera) iter.Seq[Block] {
	return func(yield func(Block) bool) {
		more := true
		add := func(kind, name string, start, length int, classes []string) {
			if more && start != feed.NoAddress {
				more = yield(Block{Camera: c.Name, Kind: kind, Name: name, Start: start, Length: length, classes: classes})
			}
		}
		classes := chosen(c.Labels, c.LabelsFromModel)
		add(KindCamera, c.Name, c.ModbusAddress, cameraCounts+max(len(classes), 1), classes)
		for _, zone := range c.Zones {
			classes := chosen(zone.Labels, zone.LabelsFromModel)
			add(KindZone, zone.Name, zone.ModbusAddress, zoneCounts+len(classes), classes)
		}
		for _, line := range c.Lines {
			add(KindLine, line.Name, line.ModbusAddress, lineLength, nil)
		}
		for _, rule := range c.Rules {
			add(KindRule, rule.Name, rule.ModbusAddress, ruleLength, nil)
		}
		for _, classifier := range c.Classifiers {
			add(KindClassifier, classifier.Name, classifier.ModbusAddress, classifierLength, nil)
		}
	}
}

// chosen leaves out labels that the config does not name: a new model would reorder them under a running PLC.
func chosen(labels []string, fromModel bool) []string {
	if fromModel {
		return nil
	}
	return labels
}
