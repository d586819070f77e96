package kserve

import (
	"context"
	"log/slog"
	"slices"

	"gantry/internal/tritonpb"
)

// TraceSetting reports that tracing is off. It takes a request that leaves it so, and refuses any other.
func (s *service) TraceSetting(_ context.Context, request *tritonpb.TraceSettingRequest) (*tritonpb.TraceSettingResponse, error) {
	if name := request.GetModelName(); name != "" {
		if _, err := s.model(name, ""); err != nil {
			return nil, invalid("%v", err)
		}
	}
	settings := map[string]*tritonpb.TraceSettingResponse_SettingValue{
		"trace_level": {Value: []string{"OFF"}}, "trace_rate": {Value: []string{"1000"}}, "trace_count": {Value: []string{"-1"}},
		"log_frequency": {Value: []string{"0"}}, "trace_file": {Value: []string{""}}, "trace_mode": {Value: []string{"triton"}},
	}
	for name, given := range request.GetSettings() {
		// No value means "back to the default".
		if len(given.GetValue()) > 0 && !slices.Equal(given.GetValue(), settings[name].GetValue()) {
			return nil, unsupported("tracing is not supported, so '%s' cannot be set; the statistics and metrics have each model's timings", name)
		}
	}
	return &tritonpb.TraceSettingResponse{Settings: settings}, nil
}

// LogSettings reports which levels are logged, and refuses to change them.
func (s *service) LogSettings(ctx context.Context, request *tritonpb.LogSettingsRequest) (*tritonpb.LogSettingsResponse, error) {
	logs := func(level slog.Level) *tritonpb.LogSettingsResponse_SettingValue {
		return &tritonpb.LogSettingsResponse_SettingValue{
			ParameterChoice: &tritonpb.LogSettingsResponse_SettingValue_BoolParam{BoolParam: s.log.Enabled(ctx, level)},
		}
	}
	text := func(value string) *tritonpb.LogSettingsResponse_SettingValue {
		return &tritonpb.LogSettingsResponse_SettingValue{ParameterChoice: &tritonpb.LogSettingsResponse_SettingValue_StringParam{StringParam: value}}
	}
	verbose := &tritonpb.LogSettingsResponse_SettingValue_Uint32Param{}
	if s.log.Enabled(ctx, slog.LevelDebug) {
		verbose.Uint32Param = 1
	}
	settings := map[string]*tritonpb.LogSettingsResponse_SettingValue{
		"log_error": logs(slog.LevelError), "log_warning": logs(slog.LevelWarn), "log_info": logs(slog.LevelInfo),
		"log_verbose_level": {ParameterChoice: verbose}, "log_file": text(""), "log_format": text("default"),
	}
	for name, given := range request.GetSettings() {
		now := settings[name]
		if now == nil || given.GetBoolParam() != now.GetBoolParam() || given.GetUint32Param() != now.GetUint32Param() ||
			given.GetStringParam() != now.GetStringParam() {
			return nil, unsupported("log setting '%s' cannot be changed while the server runs; restart it with the --log flags", name)
		}
	}
	return &tritonpb.LogSettingsResponse{Settings: settings}, nil
}
