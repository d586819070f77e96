package serve

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
)

func TestAStopLetsOpenSequencesEnd(t *testing.T) {
	for _, timeout := range []string{"600", "0"} {
		r := newRig(t, "")
		testmodel.Install(t, r.dir, "sum", 1, testmodel.Accumulator(), `sequence_batching { max_sequence_idle_microseconds: 600000000
			control_input [{ name: "START" control { int32_false_true: [0, 1] } },
				{ name: "READY" control { kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1] } }]
			state { input_name: "INPUT_STATE" output_name: "OUTPUT_STATE" data_type: TYPE_INT32 dims: 1 } }`)
		r.start("--exit-timeout-secs="+timeout, nil, time.Hour)
		addFive := func(sequence int, start, end bool) string {
			return r.ask("http", "/v2/models/sum/infer", fmt.Sprintf(`{"parameters":{"sequence_id":%d,"sequence_start":%t,"sequence_end":%t},
				"inputs":[{"name":"INPUT","datatype":"INT32","shape":[1,1],"data":[5]}]}`, sequence, start, end))
		}
		r.expect(addFive(7, true, false), `"data":[5]`)
		if strings.Contains(r.log.String(), "no effect") {
			t.Error("a plain start warned of a setting")
		}
		r.stop()
		if timeout == "0" {
			r.expectFailure("1 sequences")
			continue
		}
		testbroker.Eventually(t, "503", func() bool { return strings.HasPrefix(r.ask("http", "/v2/health/ready", ""), "503") })
		r.expect(addFive(8, true, false), "503 ")
		r.expect(addFive(7, false, false), `"data":[10]`)
		r.expect(addFive(7, false, true), `"data":[15]`)
		check(t, <-r.ended)
	}
}
