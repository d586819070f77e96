package load

import (
	"context"
	"fmt"
	"time"
)

// client makes one request at a time. Its context and timer last until a request times out. A deadline for each request
// would cost both sides time, as gRPC sends it to the server.
type client struct {
	*run
	parent context.Context

	ctx     context.Context
	cancel  context.CancelFunc
	timeout *time.Timer
}

func (c *client) request(due time.Time, lag time.Duration) {
	if err := c.timed(); err != nil && c.parent.Err() != nil {
		c.tally.giveUp(due)
	} else {
		c.tally.add(due, lag, err)
	}
}

func (c *client) timed() error {
	if c.ctx == nil {
		c.ctx, c.cancel = context.WithCancel(c.parent)
		c.timeout = time.AfterFunc(c.Timeout, c.cancel)
	} else {
		c.timeout.Reset(c.Timeout)
	}
	err := c.call(c.ctx)
	if c.timeout.Stop() {
		return err
	}
	if c.close(); err != nil {
		return fmt.Errorf("%w within %v", errTimeout, c.Timeout)
	}
	return nil
}

func (c *client) close() {
	if c.ctx != nil {
		c.cancel()
		c.ctx = nil
	}
}
