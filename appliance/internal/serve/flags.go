package serve

import (
	"log/slog"
	"math"
	"slices"
	"time"

	"gantry/appliance/internal/engines"
	"gantry/pipeline/infer/repository"
)

const (
	mostThreads = 1024
	highestPort = 65535
)

func (s *Settings) sections() []section {
	return []section{
		{"Models", s.modelFlags()},
		{"Life cycle", s.lifeFlags()},
		{"Ports", s.portFlags()},
		{"gRPC", s.grpcFlags()},
		{"Access", s.accessFlags()},
		{"Log and metrics", s.reportFlags()},
		{"Resources", s.resourceFlags()},
		{"Accepted with a warning, to no effect", s.idleFlags()},
		{"Refused if true", []flag{unsupportedServer("allow-sagemaker"), unsupportedServer("allow-vertex-ai")}},
	}
}

func (s *Settings) modelFlags() []flag {
	m := &s.models
	modes := map[string]repository.Control{"none": repository.None, "poll": repository.Poll, "explicit": repository.Explicit}
	return []flag{
		{"model-repository", value{"DIR", s.addRepository}, "+ A folder of models, or s3://[HOST:PORT/]BUCKET/PATH."},
		{"model-store", value{"DIR", s.addRepository}, "+ The same."},
		{"model-control-mode", choice(&m.Control, modes), "Load once, follow the folder, or load on request. [none]"},
		{"load-model", value{"NAME", s.addModel}, "+ A model to load at the start in explicit mode, or * for all."},
		{"repository-poll-secs", duration(&m.PollInterval, time.Second, 0), "Seconds between looks in poll mode. [15]"},
		{"model-config-name", value{"NAME", s.setConfigName}, "Prefer configs/NAME.pbtxt to config.pbtxt."},
		{"disable-auto-complete-config", value{"", boolean(&m.NoAutoComplete).set}, "Fill in nothing from a model's file."},
		{"strict-model-config", s.strictConfig(), "The older form of that."},
		{"model-load-thread-count", integer(&m.LoadThreads, 1, mostThreads), "No effect: models load one at a time."},
		{"model-load-retry-count", integer(&m.LoadRetries, 0, math.MaxInt32), "Further tries of a load that fails. [0]"},
		{"s3-max-bytes", byteCount(&s.s3.MaxBytes), "The largest S3 repository that is copied. [64 GiB]"},
		{"s3-instance-credentials", boolean(&s.s3.InstanceCredentials), "Get S3 keys from the cloud machine's role. [false]"},
	}
}

func (s *Settings) lifeFlags() []flag {
	return []flag{
		{"exit-on-error", boolean(&s.exitOnError), "Exit if a model fails to load at the start. [true]"},
		{"strict-readiness", negated(&s.api.LaxReadiness), "Be ready only while every model is. [true]"},
		{"exit-timeout-secs", duration(&s.exitTimeout, time.Second, 0), "How long a stop waits for requests and sequences. [30]"},
		{"id", word("NAME", &s.api.Name), "The name in the server's metadata. [gantry; as tritonserver, triton]"},
	}
}

func (s *Settings) portFlags() []flag {
	const where = "Where to listen. [127.0.0.1; as tritonserver, 0.0.0.0]"
	return []flag{
		{"allow-http", negated(&s.http.off), "[true]"},
		{"http-address", word("HOST", &s.http.host), where},
		{"http-port", integer(&s.http.port, 0, highestPort), "0 takes a free one, and logs it. [8000]"},
		{"reuse-http-port", boolean(&s.http.shared), "Share the port with other servers. [false]"},
		{"http-max-input-size", byteCount(&s.api.MaxRequestBytes), "The largest request. [64 MiB]"},
		{"http-header-forward-pattern", pattern(&s.api.HTTPForward), "Headers that become request parameters."},
		{"allow-grpc", negated(&s.grpc.off), "[true]"},
		{"grpc-address", word("HOST", &s.grpc.host), where},
		{"grpc-port", integer(&s.grpc.port, 0, highestPort), "[8001]"},
		{"reuse-grpc-port", boolean(&s.grpc.shared), "Share the port with other servers. [false]"},
		{"allow-metrics", negated(&s.metrics.off), "[true]"},
		{"metrics-address", word("HOST", &s.metrics.host), "[the HTTP address]"},
		{"metrics-port", integer(&s.metrics.port, 0, highestPort), "[8002]"},
	}
}

func (s *Settings) grpcFlags() []flag {
	t := &s.transport
	milliseconds := func(to *time.Duration) value { return duration(to, time.Millisecond, 0) }
	levels := map[string]bool{"none": false, "low": true, "medium": true, "high": true}
	return []flag{
		{"grpc-header-forward-pattern", pattern(&s.api.GRPCForward), "Metadata that becomes request parameters."},
		{"grpc-infer-response-compression-level", choice(&s.api.GRPCCompression, levels), "Any level but none is gzip. [none]"},
		{"grpc-keepalive-time", milliseconds(&t.keepalive.Time), "Milliseconds of quiet before a ping. [60000]"},
		{"grpc-keepalive-timeout", milliseconds(&t.keepalive.Timeout), "Milliseconds to wait for its answer. [20000]"},
		{"grpc-keepalive-permit-without-calls", boolean(&t.pings.PermitWithoutStream), "Let idle clients ping. [true]"},
		{"grpc-http2-min-recv-ping-interval-without-data", milliseconds(&t.pings.MinTime), "Least milliseconds between a client's pings. [1000]"},
		{"grpc-max-connection-age", milliseconds(&t.keepalive.MaxConnectionAge), "Milliseconds before a client must reconnect."},
		{"grpc-max-connection-age-grace", milliseconds(&t.keepalive.MaxConnectionAgeGrace), "Further milliseconds for its calls to end."},
	}
}

func (s *Settings) accessFlags() []flag {
	t := &s.transport
	return []flag{
		{"grpc-use-ssl", boolean(&t.tls), "Serve gRPC over TLS. [false]"},
		{"grpc-use-ssl-mutual", boolean(&t.mutual), "The same, and demand a client certificate. [false]"},
		{"grpc-server-cert", word("FILE", &t.certFile), "The server's certificate chain, as PEM."},
		{"grpc-server-key", word("FILE", &t.keyFile), "Its key."},
		{"grpc-root-cert", word("FILE", &t.rootFile), "The authority that signs the clients' certificates."},
		{"http-restricted-api", restrictions(&s.api.HTTPRestricted), "+ Calls that need the header KEY: VALUE."},
		{"grpc-restricted-protocol", restrictions(&s.api.GRPCRestricted), "+ Calls that need triton-grpc-protocol-KEY: VALUE."},
		{"allow-client-shm", boolean(&s.api.SharedMemory), "Let clients register system shared memory. [false]"},
		{"allow-model-upload", boolean(&s.models.AllowUpload), "Let a load request bring model files. [false]"},
	}
}

func (s *Settings) reportFlags() []flag {
	l := &s.log
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	return []flag{
		{"log-level", choice(&l.least, levels), "The least severe level shown. [info]"},
		{"log-verbose", value{"N", l.setVerbose}, "1 or more adds debug lines. [0]"},
		{"log-info", negated(&l.noInfo), "[true]"},
		{"log-warning", negated(&l.noWarning), "[true]"},
		{"log-error", negated(&l.noError), "[true]"},
		{"log-format", choice(&l.format, map[string]logFormat{"default": tritonFormat, "ISO8601": isoFormat}), "Begin each line as Triton does."},
		{"log-file", word("FILE", &l.file), "Append the log to this file."},
		{"allow-gpu-metrics", negated(&s.figures.NoGPU), "[true]"},
		{"allow-cpu-metrics", negated(&s.figures.NoCPU), "[true]"},
		{"metrics-interval-ms", duration(&s.figures.Interval, time.Millisecond, 1), "How long a GPU or CPU reading is reused. [2000]"},
		{"metrics-config", value{"KEY=VALUE", s.configureMetrics}, "+ counter_latencies=false leaves out the durations."},
	}
}

func (s *Settings) resourceFlags() []flag {
	engineNames := map[string]string{}
	for _, name := range engines.Names {
		engineNames[name] = name
	}
	return []flag{
		{"engine", choice(&s.engine, engineNames), "What runs the networks. [auto]"},
		{"python", word("PROGRAM", &s.python.Interpreter), "Run Python models, with this interpreter. [off]"},
		{"python-timeout-secs", duration(&s.python.Timeout, time.Second, 0.1), "How long one may take to answer, up to 100. [30]"},
		{"backend-config", value{"BACKEND,KEY=VALUE", s.configureBackend}, "+ A setting of a backend, or of all if none is named."},
		{"rate-limit", choice(&s.rateLimit, map[string]bool{"off": false, "execution_count": true}), "Obey the models' rate_limiter. [off]"},
		{"rate-limit-resource", value{"NAME:COUNT[:GPU]", s.addResource}, "+ How much of a resource there is."},
		{"cache-config", value{"local,size=BYTES", s.configureCache}, "+ Turn the response cache on."},
		{"response-cache-byte-size", value{"BYTES", integer(&s.cacheBytes, 0, math.MaxInt64).set}, "The older form of that."},
	}
}

func (s *Settings) idleFlags() []flag {
	idle := func(reason string, names ...string) (flags []flag) {
		for _, name := range names {
			flags = append(flags, flag{name, value{"VALUE", func(string) error { s.ignore(name, reason); return nil }}, reason})
		}
		return flags
	}
	idleIfTrue := func(name, reason string) flag {
		return flag{name, whenBool(func(on bool) error {
			if on {
				s.ignore(name, reason)
			}
			return nil
		}), reason}
	}
	return slices.Concat(
		[]flag{
			idleIfTrue("model-namespacing", "a name that is in two repositories is not served"),
			idleIfTrue("enable-peer-access", "no tensor is copied between cards"),
		},
		idle("threads are started as they are needed", "http-thread-count", "grpc-infer-thread-count", "buffer-manager-thread-count"),
		idle("memory pools grow as they are needed", "pinned-memory-pool-byte-size", "cuda-memory-pool-byte-size", "cuda-virtual-address-size",
			"grpc-infer-allocation-pool-size", "grpc-max-response-pool-size", "model-load-gpu-limit"),
		idle("backends and the cache are built in", "backend-directory", "repoagent-directory", "cache-directory"),
		idle("each engine tests the card itself", "min-supported-compute-capability"),
		idle("use taskset or numactl", "host-policy"),
		idle("the gRPC library fixes this limit", "grpc-http2-max-pings-without-data", "grpc-http2-max-ping-strikes"),
		idle("requests are not traced", "trace-config", "trace-file", "trace-level", "trace-rate", "trace-count", "trace-log-frequency"),
		idle("there is no SageMaker or Vertex AI port", "sagemaker-address", "sagemaker-port", "sagemaker-safe-port-range", "sagemaker-thread-count",
			"vertex-ai-port", "vertex-ai-thread-count", "vertex-ai-default-model"),
	)
}
