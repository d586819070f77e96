package repository

import (
	"context"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

func (c *config) isDecoupled() bool { return c.GetModelTransactionPolicy().GetDecoupled() }

// settleDecoupled makes the config agree with what was loaded: an ensemble or a backend may find that it is decoupled.
func (c *config) settleDecoupled(loaded infer.Description) error {
	switch {
	case loaded.Decoupled:
		c.ModelTransactionPolicy = &configpb.ModelTransactionPolicy{Decoupled: true}
	case c.isEnsemble():
		if c.isDecoupled() {
			c.ModelTransactionPolicy.Decoupled = false
		}
	case c.isDecoupled():
		return c.at("model_transaction_policy", "decoupled").errorf(
			"backend %s gives one response to each request; remove model_transaction_policy.decoupled", c.GetBackend())
	}
	switch {
	case !loaded.Decoupled:
	case c.GetResponseCache().GetEnable():
		return c.at("response_cache").errorf("response_cache keeps one response for a request, and the model is decoupled; remove it")
	case len(c.GetBatchInput()) > 0:
		return c.at("batch_input").errorf("a decoupled model gets each request apart; remove batch_input")
	case len(c.GetBatchOutput()) > 0:
		return c.at("batch_output").errorf("a decoupled model answers each request apart; remove batch_output")
	}
	return nil
}

func discard(response infer.Tensors) error {
	response.Release()
	return nil
}

// awaitLater waits for the end of a warm-up request that has outlived Execute.
func awaitLater(ctx context.Context, result infer.Result) error {
	if result.Err != nil || result.Later == nil {
		return result.Err
	}
	ctx, cancel := context.WithTimeout(ctx, infer.HangLimit)
	defer cancel()
	select {
	case final := <-result.Later:
		final.Outputs.Release()
		return final.Err
	case <-ctx.Done():
		return infer.Errorf(ctx.Err(), "the model sent no final response: %w", ctx.Err())
	}
}
