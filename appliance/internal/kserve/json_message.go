package kserve

import "gantry/internal/tritonpb/configpb/pbtxt"

// messageJSON spells every message of the HTTP API as Triton spells a config.
var messageJSON = pbtxt.TritonJSON
