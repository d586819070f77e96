package config

import (
	"errors"

	"gantry/appliance/internal/publish"
)

// ParseBroker reads a URL as mqtt.url takes it. The error never quotes it.
func ParseBroker(url string) (publish.Broker, error) {
	r := &reader{faults: &Faults{}}
	broker := r.broker(&value{kind: scalar, text: url})
	if len(r.faults.List) > 0 {
		return publish.Broker{}, errors.New(r.faults.List[0].Problem)
	}
	return broker, nil
}
