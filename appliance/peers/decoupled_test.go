//go:build peers

package peers

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func generate(model, body string) request { return post("/v2/models/"+model+"/generate", body) }

func generateStream(model, body string) request {
	return post("/v2/models/"+model+"/generate_stream", body)
}

func generation() []request {
	return []request{
		generate("text", `{"INPUT0":"dock"}`),
		generate("text", `{"INPUT0":["dock","a \"gate\"\n"],"stream":false,"parameters":{"shift":"night"}}`),
		generate("text", `{"parameters":{"INPUT0":["dock"]}}`),
		generate("plus/versions/2", `{"INPUT0":1.5}`),
		generate("scores", `{"INPUT0":0.5}`),
		generate("twice", `{"INPUT0":[1,2,3,4],"INPUT1":[5,6,7,8]}`),
		generate("addsub", `{"INPUT0":[1,2,3,4,5,6,7,8],"INPUT1":[1,1,1,1,2,2,2,2]}`),
		generate("total", `{"INPUT":4,"sequence_id":31,"sequence_start":true,"sequence_end":true}`).differs(generating),
		generateStream("text", `{"INPUT0":["dock","gate"]}`),
		generate("absent", `{}`), generate("negate", `{}`), generateStream("negate", `{}`),
		generate("negate", `{"INPUT0":[1,2,3]}`),
		generate("text", `{"INPUT0":"dock","stops":["a"]}`),
		generate("text", `{"INPUT0":7}`).differs(mistake),
		generate("text", `{"INPUT0":`).differs(mistake),
		get("/v2/models/text/generate"),
	}
}

// scripted is a gRPC request whose input has the words.
func scripted(model, words string, emptyFinal bool) string {
	var elements []string
	for word := range strings.FieldsSeq(words) {
		elements = append(elements, `"`+base64.StdEncoding.EncodeToString([]byte(word))+`"`)
	}
	return call(model, contents("IN", "BYTES", fmt.Sprint(len(elements)), "bytes", strings.Join(elements, ",")), `"id":"7"`,
		fmt.Sprintf(`"parameters":{"triton_enable_empty_final_response":{"bool_param":%t}}`, emptyFinal))
}

func TestCompareDecoupled(t *testing.T) {
	c := comparison{
		gantry: startPythonGantry(t, unpackModels(t, "decoupled_models.txt")),
		triton: start(t, "Triton", tritonCommand(t), unpackModels(t, "decoupled_models.txt"), nil), shown: map[string]int{},
	}
	for model, scripts := range map[string][]string{
		"script": {"skip", "a", "a b c", "a last", "a fail", "fail"},
		"shout":  {"skip", "last", "a b last", "fail"}, // how Triton's ensembles end the others is a matter of timing
	} {
		for _, words := range scripts {
			list, _ := json.Marshal(strings.Fields(words))
			events := generateStream(model, `{"IN":`+string(list)+`}`)
			if words == "fail" {
				events = events.differs(generating)
			}
			c.compare(t, []request{events, rpc("ModelStreamInfer", scripted(model, words, false)), rpc("ModelStreamInfer", scripted(model, words, true))})
		}
		c.compare(t, []request{
			get("/v2/models/" + model + "/config"), generate(model, `{"IN":"a"}`), generate(model, `{"IN":["a","b"]}`).differs(generating),
			infer(model, data("IN", "BYTES", "1", `"a"`)), rpc("ModelInfer", scripted(model, "a", false)),
		})
	}
	c.compare(t, []request{generate("told", `{"IN":"a","id":"7","stream":true,"parameters":{"count":3,"shift":"night"}}`)})
	if heard := fmt.Sprint(c.gantry.send(t, generateStream("shout", `{"IN":["a","b"]}`))); strings.Count(heard, "OUT:") != 2 {
		t.Errorf("two words gave %s", heard)
	}
	t.Logf("%d requests; answers with each difference: %v", c.sent, c.shown)
}
