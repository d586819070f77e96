package remote

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
)

// server is one of the places where a model runs.
type server struct {
	address                  v2client.Address
	link                     atomic.Pointer[link]
	sentBytes, receivedBytes atomic.Uint64
	usual                    atomic.Int64 // nanoseconds that a camera's picture takes, or 0 before the first
	outLog, tokenLog         foldedLog
	token                    string // the last that could be read; only the server's watcher uses it
	health
}

// link is a server's connections. The requests on them end when its life does.
type link struct {
	*v2client.Client
	life context.Context
	end  context.CancelFunc
}

func (l *link) close() {
	l.end()
	l.Close()
}

// connect drops any connections that the server had.
func (s *server) connect(options v2client.Options) error {
	client, err := v2client.Dial(s.address.String(), options)
	if err != nil {
		return err
	}
	s.token = options.Token
	life, end := context.WithCancel(context.Background())
	if old := s.link.Swap(&link{client, life, end}); old != nil {
		old.close()
	}
	return nil
}

func (s *server) countReceived(outputs infer.Tensors) { s.receivedBytes.Add(sizeOf(outputs)) }

// watch checks a server until ctx ends.
func (e *executor) watch(ctx context.Context, s *server) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(e.checkInterval):
		}
		e.renewToken(s)
		e.check(ctx, s)
	}
}

// renewToken follows a file that is rotated. While that cannot be read, the old token stays.
func (e *executor) renewToken(s *server) {
	if e.tokenFile == "" {
		return
	}
	var token string
	err := checkFile(e.tokenFile)
	if err == nil {
		token, err = v2client.ReadToken(e.tokenFile)
	}
	if err != nil {
		s.tokenLog.warn(e.log, "token_file cannot be read, so the last token stays in use", "err", err)
		return
	}
	s.token = token
	s.link.Load().SetToken(token)
}

func (e *executor) check(ctx context.Context, s *server) {
	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, e.checkTimeout)
	defer cancel()
	err := e.examine(limited, s.link.Load().Client)
	if ctx.Err() != nil {
		return
	}
	silent := errors.Is(err, context.DeadlineExceeded)
	if silent {
		err = silentFor(e.checkTimeout)
	}
	news, idle := e.pool.checked(s, err, began)
	e.report(s, news)
	if silent && idle {
		// Its requests go elsewhere now. And TCP would retry a connection that a cut cable left open ever more rarely.
		options := e.client
		options.Token = s.token
		_ = s.connect(options) // the same options worked before
	}
}

// examine compares the tensors each time, since a server can replace its model between two checks.
func (e *executor) examine(ctx context.Context, client *v2client.Client) error {
	if err := client.ModelReady(ctx, e.called()); err != nil {
		return err
	}
	theirs, err := client.Metadata(ctx, e.model)
	if errors.Is(err, errors.ErrUnsupported) || err == nil && len(theirs.Inputs)+len(theirs.Outputs) == 0 {
		return nil // a custom model on KServe describes nothing, so only its answers can be checked
	}
	if err == nil && len(theirs.Inputs) > len(e.description.Inputs) {
		err = e.markOptional(ctx, client, theirs.Inputs)
	}
	if err != nil {
		return err
	}
	if err := agree(e.description, infer.Description{Inputs: theirs.Inputs, Outputs: theirs.Outputs}); err != nil {
		return fmt.Errorf("its model '%s' differs: %w", e.model.Name, err)
	}
	return nil
}

func (e *executor) report(s *server, news change) {
	if news.out != nil {
		s.outLog.warn(e.log, "a remote server is out of use", "server", s.address.String(), "err", news.out)
	} else if news.back {
		s.outLog.over(e.log, "a remote server is back in use", "server", s.address.String())
	}
}
