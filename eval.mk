# gantry eval beside pycocotools, with real weights on the COCO test pictures. See docs/eval.md.

.PHONY: eval-compare

eval-compare: build
	@$(SETUP) python
	GANTRY_TEST_BINARY=$(CURDIR)/bin/gantry go test -tags peers -count=1 -timeout 30m -v $(TESTFLAGS) ./appliance/e2e -run '^TestEvalAgrees'
