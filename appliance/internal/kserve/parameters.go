package kserve

import (
	"math"
	"slices"
	"strings"
	"time"

	"gantry/pipeline/infer"
)

const reservedPrefix = "triton_"

// parameters hold a string, bool, int64, uint64 or float64 each.
type parameters = map[string]any

// setParameters takes values over. Those that steer scheduling leave it, and the rest go to the model.
func (c *call) setParameters(values parameters) error {
	request := &c.request
	for name, value := range values {
		var err error
		switch name {
		case "priority":
			request.Priority, err = unsignedParameter(values, name)
		case "timeout":
			var microseconds uint64
			microseconds, err = unsignedParameter(values, name)
			request.Timeout = time.Duration(min(microseconds, math.MaxInt64/1000)) * time.Microsecond
		case "sequence_id":
			err = setSequenceID(&request.Sequence, values)
		case "sequence_start":
			request.Sequence.Start, err = boolParameter(name, value)
		case "sequence_end":
			request.Sequence.End, err = boolParameter(name, value)
		default:
			if strings.HasPrefix(name, reservedPrefix) {
				return invalid("parameter '%s' starts with %s, which is reserved", name, reservedPrefix)
			}
			continue
		}
		if err != nil {
			return err
		}
		delete(values, name)
	}
	request.Parameters = values
	return nil
}

func setSequenceID(sequence *infer.Sequence, values parameters) (err error) {
	text, isText := values["sequence_id"].(string)
	if sequence.Text = text; !isText {
		sequence.Number, err = unsignedParameter(values, "sequence_id")
	}
	return err
}

func inSequence(request *infer.Request) bool {
	return request.Sequence.Number != 0 || request.Sequence.Text != ""
}

// unsignedParameter is 0 for a parameter that is absent.
func unsignedParameter(values parameters, name string) (uint64, error) {
	switch value := values[name].(type) {
	case nil:
		return 0, nil
	case uint64:
		return value, nil
	case int64:
		if value >= 0 {
			return uint64(value), nil
		}
	}
	return 0, invalid("parameter '%s' must be an integer from 0, but is the %T %[2]v", name, values[name])
}

func boolParameter(name string, value any) (bool, error) {
	flag, isBool := value.(bool)
	if !isBool {
		return false, invalid("parameter '%s' must be true or false, but is the %T %[2]v", name, value)
	}
	return flag, nil
}

// forward adds the headers that the options name to the parameters, after setParameters.
// The request's own parameters win, and the secret of a restricted API never reaches a model.
func (c *call) forward(headers map[string][]string) {
	s := c.service
	if s.forwarded == nil {
		return
	}
	for name, values := range headers {
		name = strings.ToLower(name)
		secret := slices.ContainsFunc(s.restricted, func(r Restriction) bool { return strings.EqualFold(r.Key, name) })
		if secret || len(values) == 0 || !s.forwarded.MatchString(name) || c.request.Parameters[name] != nil ||
			strings.HasPrefix(name, reservedPrefix) || strings.HasPrefix(name, ":") {
			continue
		}
		if c.request.Parameters == nil {
			c.request.Parameters = parameters{}
		}
		c.request.Parameters[name] = strings.Join(values, ",")
	}
}
