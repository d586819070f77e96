package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"gantry/appliance/internal/load"
	"gantry/appliance/internal/load/sweep"
	"gantry/appliance/internal/v2client"
)

const longestLoad = 24 * time.Hour

type benchLoadCommand struct {
	URL          string `arg:"" help:"The server: http://HOST:8000, https://, grpc://HOST:8001 or grpcs://."`
	Model        string `required:"" placeholder:"NAME" help:"The model or ensemble on that server."`
	ModelVersion string `placeholder:"N" help:"Its version. By default the server chooses."`

	Concurrency *string `placeholder:"LIST" help:"Clients that each wait for their answer: 4, or 1,2,4, or FIRST:LAST:STEP. The default is 1."`
	Rate        *string `placeholder:"LIST" help:"Requests a second, whatever the answers do, in the same form."`
	Arrivals    *string `enum:"poisson,constant" placeholder:"KIND" help:"How a rate is spaced: poisson, the default, or constant."`
	MaxInFlight *int    `placeholder:"N" help:"Requests of a rate that may be out at once. The default is 1024, or what makes 1 GiB."`

	Batch     int      `default:"1" help:"Items in a request."`
	Shape     []string `sep:"none" placeholder:"NAME:SIZES" help:"An input's shape without its batch axis, such as images:3,640,640. May be repeated."`
	Images    string   `xor:"data" placeholder:"PATH" help:"A picture, or a folder of them, in place of random input."`
	InputData string   `xor:"data" placeholder:"FILE" help:"Inputs in perf_analyzer's JSON format."`

	WarmUp      time.Duration  `default:"2s" help:"Time under each load before measuring."`
	Duration    time.Duration  `default:"6s" help:"The least time measured at each load, as three windows."`
	MaxDuration *time.Duration `placeholder:"TIME" help:"When to stop waiting for stable windows. The default is three times --duration."`
	Tolerance   float64        `default:"10" help:"The percentage by which a stable window may differ from the whole."`
	Timeout     time.Duration  `default:"1m" help:"How long a request may take."`

	TokenFile string   `placeholder:"FILE" help:"A file that holds a bearer token."`
	Header    []string `sep:"none" short:"H" placeholder:"NAME:VALUE" help:"A header for every call. May be repeated."`
	CA        string   `name:"ca" placeholder:"FILE" help:"The authority of the server's certificate, in place of the system's."`
	Cert      string   `and:"identity" placeholder:"FILE" help:"A client certificate."`
	Key       string   `and:"identity" placeholder:"FILE" help:"Its key."`

	JSON bool   `name:"json" help:"Print the report as a line of JSON."`
	HTML string `name:"html" placeholder:"FILE" help:"Also write the report as a page with plots."`
}

func (c *benchLoadCommand) Validate() error {
	if c.URL == "" { // kong says that it is missing, but only after this
		return nil
	}
	_, err := c.config()
	return err
}

// config has all but what is read from files.
func (c *benchLoadCommand) config() (config sweep.Config, err error) {
	config = sweep.Config{
		URL: c.URL, Model: v2client.Model{Name: c.Model, Version: c.ModelVersion},
		Inputs: load.InputOptions{Batch: c.Batch, Images: c.Images, Data: c.InputData},
	}
	address, err := v2client.ParseAddress(c.URL)
	switch {
	case err != nil:
		return config, err
	case c.Model == "":
		return config, errors.New("--model must name a model on the server")
	case !address.TLS && c.CA+c.Cert != "":
		return config, errors.New("--ca and --cert need a URL that starts with https:// or grpcs://")
	}
	var faults [4]error
	config.Levels, faults[0] = c.levels()
	config.Options, faults[1] = c.timing()
	config.Inputs.Shapes, faults[2] = load.ParseShapes(c.Shape)
	config.Client, faults[3] = c.headers()
	return config, cmp.Or(cmp.Or(faults[:]...), checkCount("--batch", &c.Batch, 1<<16), checkCount("--max-in-flight", c.MaxInFlight, load.MostConcurrency))
}

func (c *benchLoadCommand) levels() ([]load.Level, error) {
	switch {
	case c.Rate != nil && c.Concurrency != nil:
		return nil, errors.New("give --concurrency or --rate, not both")
	case c.Rate != nil:
		return load.ParseRates(*c.Rate, orZero(c.Arrivals) != "constant")
	case c.Arrivals != nil || c.MaxInFlight != nil:
		return nil, errors.New("--arrivals and --max-in-flight go only with --rate")
	case c.Concurrency != nil:
		return load.ParseConcurrencies(*c.Concurrency)
	}
	return []load.Level{{Concurrency: 1}}, nil
}

func (c *benchLoadCommand) timing() (options load.Options, err error) {
	const mostTimesDuration = 1000 // each window is kept
	longest := *cmp.Or(c.MaxDuration, new(3*c.Duration))
	switch {
	case c.Duration < shortestBench || c.Duration > longestLoad:
		return options, fmt.Errorf("--duration is %v; use %v to %v", c.Duration, shortestBench, longestLoad)
	case longest < c.Duration || longest/mostTimesDuration > c.Duration:
		return options, fmt.Errorf("--max-duration is %v; use 1 to %d times --duration, which is %v", longest, mostTimesDuration, c.Duration)
	case c.WarmUp < 0 || c.WarmUp > longestLoad:
		return options, fmt.Errorf("--warm-up is %v; use 0s to %v", c.WarmUp, longestLoad)
	case c.Timeout < time.Millisecond || c.Timeout > longestLoad:
		return options, fmt.Errorf("--timeout is %v; use 1ms to %v", c.Timeout, longestLoad)
	case !(c.Tolerance >= 1 && c.Tolerance <= 100):
		return options, fmt.Errorf("--tolerance is %v; use a percentage from 1 to 100", c.Tolerance)
	}
	return load.Options{
		WarmUp: c.WarmUp, Window: c.Duration / load.StableWindows, Tolerance: c.Tolerance / 100, Timeout: c.Timeout,
		MaxWindows: int(math.Round(load.StableWindows * longest.Seconds() / c.Duration.Seconds())), MaxInFlight: orZero(c.MaxInFlight),
	}, nil
}

// headerFlag is what both HTTP and gRPC can carry.
var headerFlag = regexp.MustCompile(`^([\w.-]+): *([ -~]*?) *$`)

// headers quotes no value in its errors, as one may be a secret.
func (c *benchLoadCommand) headers() (v2client.Options, error) {
	options := v2client.Options{Headers: map[string]string{}}
	for i, flag := range c.Header {
		match := headerFlag.FindStringSubmatch(flag)
		if match == nil {
			return options, fmt.Errorf("--header number %d is not NAME:VALUE in printable ASCII", i+1)
		}
		name := http.CanonicalHeaderKey(match[1])
		_, repeated := options.Headers[name]
		switch {
		case repeated:
			return options, fmt.Errorf("--header gives %s twice; join its values with a comma", name)
		case name == "Authorization" && c.TokenFile != "":
			return options, errors.New("give --token-file or an Authorization header, not both")
		case strings.HasPrefix(name, "Content-") || name == "Inference-Header-Content-Length":
			return options, fmt.Errorf("--header cannot set %s, which describes the request's body", name)
		case name == "Host":
			options.Host = match[2]
		default:
			options.Headers[name] = match[2]
		}
	}
	return options, nil
}

func (c *benchLoadCommand) Run(ctx context.Context, log *slog.Logger) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	config.Log = log
	if config.Client.TLS, err = v2client.ReadTLS(c.CA, c.Cert, c.Key); err != nil {
		return err
	}
	if c.TokenFile != "" {
		if config.Client.Token, err = v2client.ReadToken(c.TokenFile); err != nil {
			return fmt.Errorf("--token-file: %w", err)
		}
	}
	if err := c.checkPage(); err != nil {
		return fmt.Errorf("--html: %w", err)
	}
	report, err := sweep.Run(ctx, config)
	if report == nil {
		return err
	}
	return cmp.Or(c.write(report), err, report.Err())
}

// checkPage finds out before the measurement that its page could not be written, and leaves an earlier page as it is.
func (c *benchLoadCommand) checkPage() error {
	if c.HTML == "" {
		return nil
	}
	if _, err := os.Lstat(c.HTML); errors.Is(err, os.ErrNotExist) {
		defer os.Remove(c.HTML)
	}
	file, err := os.OpenFile(c.HTML, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

func (c *benchLoadCommand) write(report *sweep.Report) (err error) {
	if c.JSON {
		err = json.NewEncoder(os.Stdout).Encode(report)
	} else {
		_, err = fmt.Print(report)
	}
	if c.HTML == "" {
		return err
	}
	var page bytes.Buffer
	if err := report.Page().Write(&page); err != nil {
		return err
	}
	return errors.Join(err, os.WriteFile(c.HTML, page.Bytes(), 0o644))
}
