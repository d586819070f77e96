package publish

import (
	"maps"
	"path"
	"strings"
	"sync"

	"gantry/appliance/internal/broker"
)

// lastMessages holds the newest payload of each topic.
type lastMessages struct {
	mu      sync.Mutex
	byTopic map[string][]byte
}

func (l *lastMessages) note(m broker.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(m.Payload) > 0 {
		l.byTopic[m.Topic] = m.Payload
	} else if path.Base(m.Topic) == stateLevel { // its camera has been removed
		folder := strings.TrimSuffix(m.Topic, stateLevel)
		maps.DeleteFunc(l.byTopic, func(topic string, _ []byte) bool { return strings.HasPrefix(topic, folder) })
	}
}

// Last returns the payload that was last published on a topic, or nil. It is shared: do not change it.
func (p *Publisher) Last(topic string) []byte {
	p.last.mu.Lock()
	defer p.last.mu.Unlock()
	return p.last.byTopic[topic]
}
