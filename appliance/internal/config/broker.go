package config

import (
	"errors"

	"gantry/appliance/internal/broker"
)

// ParseBroker reads a URL as mqtt.url takes it. The error never quotes it.
func ParseBroker(url string) (broker.Broker, error) {
	r := &reader{faults: &Faults{}}
	server := r.broker(&value{kind: scalar, text: url})
	if len(r.faults.List) > 0 {
		return broker.Broker{}, errors.New(r.faults.List[0].Problem)
	}
	return server, nil
}
