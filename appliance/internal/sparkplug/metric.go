package sparkplug

import (
	"math"
	"strings"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/sparkplug/payloadpb"
)

// Sparkplug's datatype numbers.
const (
	typeInt32   uint32 = 3
	typeInt64   uint32 = 4
	typeDouble  uint32 = 10
	typeBoolean uint32 = 11
	typeString  uint32 = 12
)

// The values of a metric's Quality property.
const (
	qualityBad   uint32 = 0
	qualityGood  uint32 = 192
	qualityStale uint32 = 500
)

var datatypes = map[feed.TagType]uint32{feed.Bool: typeBoolean, feed.Int: typeInt64, feed.Float: typeDouble, feed.Text: typeString}

// metric is one reading. Two are equal if a host would learn nothing from the second.
type metric struct {
	name     string
	datatype uint32
	value    any // bool, int64, float64 or string; nil is unknown
	quality  uint32
	// drifts marks a value that changes all the time, and so is no reason for a message.
	drifts bool
	// path is that of the feed's tag, if it is one.
	path, description string
}

func flag(name, description string) metric {
	return metric{name: name, datatype: typeBoolean, value: false, quality: qualityGood, description: description}
}

func integer(name string, value int64, description string) metric {
	return metric{name: name, datatype: typeInt64, value: value, quality: qualityGood, description: description}
}

func text(name, value, description string) metric {
	return metric{name: name, datatype: typeString, value: value, quality: qualityGood, description: description}
}

// fromTag gives an unknown value the quality ifUnknown.
func fromTag(name string, tag feed.Tag, ifUnknown uint32) metric {
	m := metric{name: name, datatype: datatypes[tag.Type], value: tag.Value, quality: qualityGood, path: tag.Path, description: tag.Description}
	if number, isFloat := m.value.(float64); m.value == nil || isFloat && math.IsNaN(number) {
		m.value, m.quality = nil, ifUnknown
	}
	return m
}

// encode gives the form that data messages have.
func (m metric) encode(at time.Time) *payloadpb.Metric {
	out := &payloadpb.Metric{Name: &m.name, Timestamp: milliseconds(at)}
	switch value := m.value.(type) {
	case bool:
		out.Value = &payloadpb.Metric_BooleanValue{BooleanValue: value}
	case int64:
		out.Value = &payloadpb.Metric_LongValue{LongValue: uint64(value)}
	case float64:
		out.Value = &payloadpb.Metric_DoubleValue{DoubleValue: value}
	case string:
		out.Value = &payloadpb.Metric_StringValue{StringValue: strings.ToValidUTF8(value, "\uFFFD")}
	default:
		out.IsNull = new(true)
	}
	if m.quality != qualityGood {
		out.Properties = qualityProperty(m.quality)
	}
	return out
}

func qualityProperty(quality uint32) *payloadpb.PropertySet {
	return &payloadpb.PropertySet{
		Keys: []string{"Quality"}, Values: []*payloadpb.PropertyValue{{Type: new(typeInt32), IntValue: &quality}},
	}
}

func milliseconds(at time.Time) *uint64 { return new(uint64(max(at.UnixMilli(), 0))) }

// table is what hosts have been told of the node or of one device since its birth.
type table struct {
	sent map[string]metric
	// born is the time of the birth's values, and stamp that of the last ones.
	born, stamp time.Time
}

// birth starts the table afresh, and encodes every metric with its datatype.
func (t *table) birth(metrics []metric, at time.Time) []*payloadpb.Metric {
	t.sent, t.born, t.stamp = make(map[string]metric, len(metrics)), at.Round(0), at.Round(0)
	out := make([]*payloadpb.Metric, len(metrics))
	for i, m := range metrics {
		t.sent[m.name] = m
		out[i] = m.encode(at)
		out[i].Datatype = new(m.datatype)
	}
	return out
}

// changes encodes the birth's metrics that differ from those sent. It gives none if only drifting ones do, unless driftDue.
func (t *table) changes(metrics []metric, at time.Time, driftDue bool) []*payloadpb.Metric {
	var changed []metric
	worthSending := driftDue
	for _, m := range metrics {
		if old, listed := t.sent[m.name]; listed && old != m {
			changed = append(changed, m)
			worthSending = worthSending || !m.drifts || old.quality != m.quality
		}
	}
	if !worthSending || len(changed) == 0 {
		return nil
	}
	t.advance(at)
	out := make([]*payloadpb.Metric, len(changed))
	for i, m := range changed {
		out[i] = m.encode(t.stamp)
		if t.sent[m.name].quality != m.quality {
			out[i].Properties = qualityProperty(m.quality) // some hosts keep a property until it is sent again
		}
		t.sent[m.name] = m
	}
	return out
}

// advance keeps times from running backwards, as hosts drop a value that is older than the one they have.
// It does follow the clock when that is set back.
func (t *table) advance(at time.Time) {
	if at.After(t.stamp) {
		t.stamp = at.Round(0)
	}
	if now := time.Now().Round(0); t.stamp.After(now) {
		t.stamp = now
	}
}

// eventTime keeps a live event from being older than the birth that it follows.
func (t *table) eventTime(at time.Time) time.Time {
	if at.Before(t.born) && t.born.Before(time.Now()) {
		return t.born
	}
	return at
}
