package serve

import (
	"context"
	"log/slog"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func parsed(t *testing.T, line string, asTriton bool) *Settings {
	t.Helper()
	s, err := Parse(strings.Fields(line), asTriton)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBothSpellingsMeanTheSame(t *testing.T) {
	const line = "--model-store=a --model-repository=b --model-control-mode=EXPLICIT --load-model=* --exit-on-error=off " +
		"--strict-readiness=0 --allow-metrics=False --exit-timeout-secs=5 --strict-model-config=true --rate-limit=execution_count " +
		"--rate-limit-resource=R:4 --rate-limit-resource=S:2:1 --cache-config=local,size=1024 --http-restricted-api=health,trace:k=a=b " +
		"--backend-config=onnxruntime,default-max-batch-size=8 --backend-config=default-max-batch-size=2 --grpc-keepalive-time=1500"
	s := parsed(t, line, false)
	if spaced := parsed(t, regexp.MustCompile(`(--[a-z-]+)=`).ReplaceAllString(line, "$1 "), false); !reflect.DeepEqual(s, spaced) {
		t.Errorf("%+v\n%+v", s, spaced)
	}
	got := []any{s.repositories, s.models.Control, s.exitOnError, s.api.LaxReadiness, s.ports().Metrics.Address, s.exitTimeout,
		s.models.NoAutoComplete, s.resources, s.cacheBytes, s.api.HTTPRestricted[0].Value, s.transport.keepalive.Time, len(s.ignored),
		s.models.BackendSettings["onnxruntime"]["default-max-batch-size"], s.models.BackendSettings["tensorrt"]["default-max-batch-size"]}
	want := []any{[]string{"a", "b"}, repository.Explicit, false, true, "", 5 * time.Second,
		true, []infer.Resource{{Name: "R", Count: 4, Device: -1}, {Name: "S", Count: 2, Device: 1}}, int64(1024), "a=b", 1500 * time.Millisecond, 0,
		"8", "2"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	if bare := parsed(t, "--allow-client-shm --disable-auto-complete-config --model-store a --reuse-http-port", false); !bare.api.SharedMemory ||
		!bare.models.NoAutoComplete || !bare.http.shared {
		t.Errorf("bare booleans gave %+v", bare)
	}
}

func TestOnlyTritonsNameLeavesLoopback(t *testing.T) {
	for _, c := range []struct {
		line     string
		asTriton bool
		want     string
	}{
		{"--model-store=a", false, "127.0.0.1:8000 127.0.0.1:8001 127.0.0.1:8002 "},
		{"--model-store=a --http-address=::1", false, "[::1]:8000 127.0.0.1:8001 [::1]:8002 "},
		{"--model-repo=a", true, "0.0.0.0:8000 0.0.0.0:8001 0.0.0.0:8002 triton"},
	} {
		s := parsed(t, c.line, c.asTriton)
		ports := s.ports()
		if got := strings.Join([]string{ports.HTTP.Address, ports.GRPC.Address, ports.Metrics.Address, s.api.Name}, " "); got != c.want {
			t.Errorf("%s: got %q", c.line, got)
		}
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	for line, want := range map[string]string{
		"--http-prot=1":                                `did you mean "--http-port"`,
		"--http-port=70000":                            "0 to 65535",
		"--http-port --allow-http":                     "needs a value",
		"--http-address=":                              "needs a value",
		"--allow-http maybe":                           "expected true",
		"--allow-http=0 --allow-grpc=0":                "both false",
		"--load-model=a":                               "needs --model-control-mode=explicit",
		"--grpc-use-ssl":                               "needs --grpc-server-cert",
		"--allow-sagemaker=1":                          "only the KServe ports",
		"--model-store=gs://b/p":                       "gs:// is not supported",
		"--model-store=s3://id:SECRET@localhost:1/abc": "holds no keys",
		"--http-restricted-api=helth:k=SECRET":         `"helth"`,
		"--http-restricted-api=health,k=SECRET:x=y":    "APIS:KEY=VALUE",
		"--http-restricted-api=health:k=a SECRET":      "is not a flag",
		"--http-header-forward-pattern=(":              "missing closing",
		"--exit-timeout-secs=NaN":                      "expected a number",
	} {
		_, err := Parse(strings.Fields("--model-store=a "+line), false)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "k=SECRET") || strings.Contains(err.Error(), ":SECRET") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestAFlagWithNoEffectIsNoted(t *testing.T) {
	for _, flag := range []string{
		"--http-thread-count=8", "--trace-config=rate=1", "--model-namespacing=1", "--grpc-server-cert=f", "--grpc-root-cert=f",
		"--metrics-config=summary_latencies=true", "--backend-config=python,a=b", "--rate-limit-resource=R:1", "--repository-poll-secs=1",
	} {
		if s := parsed(t, "--model-store=a "+flag, false); len(s.ignored) != 1 || !strings.HasPrefix(flag, s.ignored[0].name) {
			t.Errorf("%s: noted %v", flag, s.ignored)
		}
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/serve.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range defaults(false).sections() {
		for _, f := range section.flags {
			if !regexp.MustCompile("`--" + f.name + "[` =]").Match(manual) {
				t.Errorf("docs/serve.md lacks --%s", f.name)
			}
		}
	}
}

func TestLogFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"--log-info=false --log-error=false":                `^time=\S+ level=WARN msg=m a=1\n$`,
		"--log-format=ISO8601 --log-level=error":            `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ E \d+ gantry] msg=m a=1\n$`,
		"--log-format=default --log-verbose=1 --log-info=0": `^I\d{4} \d\d:\d\d:\d\d\.\d{6} .*\nW.*\nE.*\n$`,
	} {
		var text strings.Builder
		log, _, err := parsed(t, "--model-store=a "+flags, false).log.open(&text)
		if err != nil {
			t.Fatal(err)
		}
		for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError} {
			log.With("a", 1).Log(context.Background(), level, "m")
		}
		if !regexp.MustCompile(want).MatchString(text.String()) {
			t.Errorf("%s wrote %q", flags, &text)
		}
	}
}
