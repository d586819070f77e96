//go:build peers

package peers

import (
	"bufio"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
)

type token struct {
	Text   string `json:"text_output"`
	Source string `json:"source"`
	Error  string `json:"error"`
}

// tokens yields each event of the example's ensemble as it arrives. Leaving the loop hangs up.
func (s *server) tokens(t *testing.T, body string) iter.Seq[token] {
	return func(yield func(token) bool) {
		response, err := httpClient.Post("http://"+s.http+"/v2/models/answer/generate_stream", "application/json", strings.NewReader(body))
		check(t, err)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if lines.Text() == "" {
				continue
			}
			var event token
			text, isEvent := strings.CutPrefix(lines.Text(), "data: ")
			if err := json.Unmarshal([]byte(text), &event); err != nil || !isEvent || event.Error != "" || response.StatusCode != http.StatusOK {
				t.Fatalf("%s gave %d %s", body, response.StatusCode, lines.Text())
			}
			if !yield(event) {
				return
			}
		}
	}
}

// TestGenerateExample runs the repository that `make generate-example` has made, as docs/example-generate.md does.
func TestGenerateExample(t *testing.T) {
	t.Setenv("OPENBLAS_NUM_THREADS", "1")
	s := start(t, "Gantry", exec.Command(gantryProgram(t), "serve"), cached("generate-models"), []string{"--python", cached("generate", "bin", "python")})
	// The answers are those of Hugging Face's transformers with greedy decoding, for the same passage.
	for _, c := range []struct {
		question, source, answer string
		tokens                   int
	}{
		{"Where are the forklifts charged?", "Forklifts", " The forklifts are charged in the bay next to the loading dock.", 15},
		{"What do I clean the lens with?", "Lens cleaning", " I clean the lens with a dry microfibre cloth.", 13},
		{"How fast does the conveyor run?", "Belt speed", " The conveyor belt runs at two metres per second.", 11},
		{"How often must the belt be tightened?", "Belt tension", " The belt sags", 4},
	} {
		answer, count := "", 0
		for event := range s.tokens(t, fmt.Sprintf(`{"text_input":%q,"max_tokens":%d}`, c.question, c.tokens)) {
			if answer, count = answer+event.Text, count+1; event.Source != c.source {
				t.Fatalf("%q was answered from %q, not %q", c.question, event.Source, c.source)
			}
		}
		if answer != c.answer || count != c.tokens {
			t.Errorf("%q gave %q in %d events, want %q in %d", c.question, answer, count, c.answer, c.tokens)
		}
	}

	// Had the tokens been gathered first, the generator would have finished before the client could leave.
	for range s.tokens(t, `{"text_input":"Where are the forklifts charged?","max_tokens":256,"stop":""}`) {
		break
	}
	testbroker.Eventually(t, "the cancelled request", func() bool {
		stats := flatten(s.send(t, get("/v2/models/generate/stats")))
		return stats[".body.model_stats.0.inference_stats.fail.count"] == "1" && stats[".body.model_stats.0.inference_stats.success.count"] == "4"
	})
	if refusal := s.send(t, generateStream("answer", `{"text_input":"Why?","max_tokens":0}`)); refusal["status"] != 400 {
		t.Errorf("max_tokens 0 gave %v", refusal)
	}
}
