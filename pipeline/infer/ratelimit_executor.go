package infer

// limitedExecutor holds a claim's resources for the length of each batch.
type limitedExecutor struct {
	Executor
	rate *claimant
}

// limited applies a claim, which may be nil, for a scheduler that is no Batcher. Closing the result ends the claim.
func limited(executor Executor, claim *RateClaim) (Executor, error) {
	rate, err := claim.join()
	if err != nil || rate == nil {
		return executor, err
	}
	return &limitedExecutor{executor, rate}, nil
}

func (e *limitedExecutor) Execute(batch []*Request) []Result {
	e.rate.acquire(nil, false)
	defer e.rate.release()
	return e.Executor.Execute(batch)
}

func (e *limitedExecutor) Close() error {
	e.rate.leave()
	return e.Executor.Close()
}
