package infer

// Resource is an amount of something that batches hold while they run.
type Resource struct {
	Name   string
	Count  int
	Global bool
	Device int
}

// RateLimiter shares resources between models.
type RateLimiter struct{ pools []Resource }

// NewRateLimiter makes a limiter whose pools have the given sizes.
func NewRateLimiter(pools []Resource) *RateLimiter { return &RateLimiter{pools} }

// RateClaim is what each batch of one model needs from a limiter.
type RateClaim struct {
	Limiter   *RateLimiter
	Resources []Resource
	Priority  int
}
