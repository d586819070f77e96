package kserve

import (
	"context"
	"strings"
	"time"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer/repository"
)

// ModelStatistics covers every ready version of the named model, or of all models for no name.
// As in Triton, an unknown model is the client's mistake here.
func (s *service) ModelStatistics(_ context.Context, request *tritonpb.ModelStatisticsRequest) (*tritonpb.ModelStatisticsResponse, error) {
	name := request.GetName()
	version, err := parseVersion(request.GetVersion())
	if err == nil && name != "" {
		_, err = s.repo.Model(name, version)
	}
	if err != nil {
		return nil, invalid("requested model '%s' is not available: %v", name, err)
	}
	response := &tritonpb.ModelStatisticsResponse{}
	for _, model := range s.repo.Models() {
		if name == "" || model.Name() == name && (version == 0 || model.Version() == version) {
			response.ModelStats = append(response.ModelStats, statisticsOf(model))
		}
	}
	return response, nil
}

// statisticsOf reads one snapshot, since perf_analyzer aborts if the three compute counts ever differ.
// An engine's copying is not timed apart, so compute_infer has all of the time.
func statisticsOf(model *repository.Model) *tritonpb.ModelStatistics {
	stats := model.Statistics()
	computed := stats.Succeeded - min(stats.CacheHits, stats.Succeeded)
	result := &tritonpb.ModelStatistics{
		Name: validText(model.Name()), Version: versionOf(model), InferenceCount: stats.Items, ExecutionCount: stats.Batches,
		InferenceStats: &tritonpb.InferStatistics{
			Success:      duration(stats.Succeeded, stats.RequestTime),
			Fail:         duration(stats.Rejected+stats.Cancelled+stats.Invalid+stats.Failed, stats.FailTime),
			Queue:        duration(stats.Succeeded, stats.QueueTime),
			ComputeInput: duration(computed, 0), ComputeInfer: duration(computed, stats.ComputeTime), ComputeOutput: duration(computed, 0),
			CacheHit: duration(stats.CacheHits, stats.CacheHitTime), CacheMiss: duration(stats.CacheMisses, stats.CacheMissTime),
		},
	}
	if !stats.Last.IsZero() {
		result.LastInference = uint64(stats.Last.UnixMilli())
	}
	for _, batch := range stats.BySize {
		result.BatchStats = append(result.BatchStats, &tritonpb.InferBatchStatistics{
			BatchSize:    uint64(batch.Size),
			ComputeInput: duration(batch.Count, 0), ComputeInfer: duration(batch.Count, batch.Time), ComputeOutput: duration(batch.Count, 0),
		})
	}
	return result
}

func duration(count uint64, total time.Duration) *tritonpb.StatisticDuration {
	return &tritonpb.StatisticDuration{Count: count, Ns: uint64(total)}
}

// validText is for what comes from the disk. One protobuf string that is not UTF-8 would fail the whole response.
func validText(text string) string { return strings.ToValidUTF8(text, "?") }
