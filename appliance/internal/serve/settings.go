package serve

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/python"
	"gantry/appliance/internal/s3mirror"
	"gantry/appliance/internal/servermetrics"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// TritonName is the program name under which the command takes Triton's defaults.
const TritonName = "tritonserver"

// Settings are a command line, understood.
type Settings struct {
	asTriton bool
	given    map[string]bool // by the flag's full name
	ignored  []ignoredFlag

	repositories []string
	models       repository.Options
	s3           s3mirror.Options
	engine       string
	python       python.Options
	cacheBytes   int64
	rateLimit    bool
	resources    []infer.Resource

	exitOnError bool
	exitTimeout time.Duration

	http, grpc, metrics listener
	api                 kserve.Options
	transport           transport
	figures             servermetrics.Options
	log                 logSettings
}

type ignoredFlag struct{ name, reason string }

type listener struct {
	off, shared bool
	host        string
	port        int
}

func defaults(asTriton bool) *Settings {
	s := &Settings{
		asTriton: asTriton, given: map[string]bool{}, engine: engines.Auto, exitOnError: true, exitTimeout: 30 * time.Second,
		models: repository.Options{PollInterval: 15 * time.Second, BackendSettings: map[string]map[string]string{}},
		http:   listener{host: "127.0.0.1", port: 8000}, grpc: listener{host: "127.0.0.1", port: 8001}, metrics: listener{port: 8002},
		transport: defaultTransport(), log: logSettings{least: slog.LevelInfo},
	}
	if asTriton {
		s.http.host, s.grpc.host, s.api.Name, s.log.format = "0.0.0.0", "0.0.0.0", "triton", tritonFormat
	}
	return s
}

func (s *Settings) ignore(name, reason string) {
	if flag := (ignoredFlag{"--" + name, reason}); !slices.Contains(s.ignored, flag) {
		s.ignored = append(s.ignored, flag)
	}
}

// ignoreUnless warns of those of the flags that were given, if what they depend on is missing.
func (s *Settings) ignoreUnless(met bool, reason string, names ...string) {
	for _, name := range names {
		if !met && s.given[name] {
			s.ignore(name, reason)
		}
	}
}

// settle checks the flags against each other.
func (s *Settings) settle() error {
	switch {
	case len(s.repositories) == 0:
		return errors.New("--model-repository is required: give a folder, or s3://bucket/path")
	case len(s.models.Load) > 0 && s.models.Control != repository.Explicit:
		return errors.New("--load-model needs --model-control-mode=explicit")
	case len(s.models.Load) > 1 && slices.Contains(s.models.Load, "*"):
		return errors.New("--load-model=* loads every model, and must be the only --load-model")
	case s.python.Timeout > python.MaxTimeout:
		return fmt.Errorf("--python-timeout-secs may be at most %.0f, to end a model before the server takes itself for hung", python.MaxTimeout.Seconds())
	case s.http.off && s.grpc.off:
		return errors.New("--allow-http and --allow-grpc are both false, so no client could connect")
	}
	s.ignoreUnless(s.models.Control == repository.Poll, "it needs --model-control-mode=poll", "repository-poll-secs")
	s.ignoreUnless(s.models.Control == repository.Explicit, "it needs --model-control-mode=explicit", "allow-model-upload")
	s.ignoreUnless(s.python.Interpreter != "", "it needs --python", "python-timeout-secs")
	s.ignoreUnless(s.rateLimit, "it needs --rate-limit=execution_count", "rate-limit-resource")
	s.ignoreUnless(slices.ContainsFunc(s.repositories, s3mirror.IsURL), "no repository is in S3", "s3-max-bytes", "s3-instance-credentials")
	s.ignoreUnless(s.transport.encrypted(), "gRPC is NOT encrypted without --grpc-use-ssl=true", "grpc-server-cert", "grpc-server-key")
	s.ignoreUnless(s.transport.mutual, "clients are NOT checked without --grpc-use-ssl-mutual=true", "grpc-root-cert")
	if s.models.Control == repository.Poll && s.models.PollInterval == 0 {
		s.models.Control = repository.None // as in Triton
	}
	s.metrics.host = cmp.Or(s.metrics.host, s.http.host)
	return s.transport.check()
}

func (s *Settings) ports() daemon.Ports {
	ports := daemon.Ports{HTTP: s.http.named("http"), GRPC: s.grpc.named("grpc"), Metrics: s.metrics.named("metrics")}
	ports.GRPC.Guarded = s.transport.mutual
	return ports
}

func (l listener) named(name string) daemon.Port {
	if l.off {
		return daemon.Port{}
	}
	return daemon.Port{
		Address: net.JoinHostPort(strings.Trim(l.host, "[]"), strconv.Itoa(l.port)), Shared: l.shared,
		AddressSetting: "--" + name + "-address", PortSetting: "--" + name + "-port",
	}
}
