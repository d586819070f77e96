package kserve

import (
	"math"
	"net/http"

	"gantry/internal/tritonpb"
)

// traceSettings spells each setting as one string, but trace_level as a list.
func (h *httpServer) traceSettings(x *httpExchange) error {
	request := &tritonpb.TraceSettingRequest{ModelName: x.r.PathValue("name"), Settings: map[string]*tritonpb.TraceSettingRequest_SettingValue{}}
	done, err := h.readControl(x, func(r *jsonReader, name string) {
		setting := &tritonpb.TraceSettingRequest_SettingValue{}
		if r.peek() == '"' {
			setting.Value = []string{r.readString(name)}
		} else {
			for range r.items(name) {
				setting.Value = append(setting.Value, r.readString(name))
			}
		}
		request.Settings[name] = setting
	})
	if done(); err != nil {
		return err
	}
	response, err := h.TraceSetting(x.r.Context(), request)
	if err != nil {
		return err
	}
	settings := object{}
	for name, setting := range response.GetSettings() {
		if settings[name] = setting.GetValue(); name != "trace_level" && len(setting.GetValue()) == 1 {
			settings[name] = setting.GetValue()[0]
		}
	}
	return x.writeJSON(http.StatusOK, settings)
}

func (h *httpServer) logSettings(x *httpExchange) error {
	request := &tritonpb.LogSettingsRequest{Settings: map[string]*tritonpb.LogSettingsRequest_SettingValue{}}
	done, err := h.readControl(x, func(r *jsonReader, name string) {
		setting := &tritonpb.LogSettingsRequest_SettingValue{}
		switch r.peek() {
		case '"':
			setting.ParameterChoice = &tritonpb.LogSettingsRequest_SettingValue_StringParam{StringParam: r.readString(name)}
		case 't', 'f':
			setting.ParameterChoice = &tritonpb.LogSettingsRequest_SettingValue_BoolParam{BoolParam: r.readBool(name)}
		default:
			setting.ParameterChoice = &tritonpb.LogSettingsRequest_SettingValue_Uint32Param{Uint32Param: uint32(min(r.readSize(name), math.MaxUint32))}
		}
		request.Settings[name] = setting
	})
	if done(); err != nil {
		return err
	}
	response, err := h.LogSettings(x.r.Context(), request)
	if err != nil {
		return err
	}
	settings := object{}
	for name, setting := range response.GetSettings() {
		for _, only := range messageJSON(setting.ProtoReflect()) {
			settings[name] = only
		}
	}
	return x.writeJSON(http.StatusOK, settings)
}
