#include "api.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// Places in OrtApi, a table of functions that releases only ever add to. Those for outputs and initialisers follow
// each of the three for inputs.
enum {
	GetErrorMessage = 2, CreateEnv = 3, CreateSession = 7, CreateSessionFromArray = 8, Run = 9,
	SessionGetInputCount = 30, SessionGetInputTypeInfo = 33, SessionGetInputName = 36,
	CreateRunOptions = 39, RunOptionsSetRunLogSeverityLevel = 41,
	CreateTensorAsOrtValue = 48, CreateTensorWithDataAsOrtValue = 49, GetTensorMutableData = 51, GetStringTensorDataLength = 53,
	CastTypeInfoToTensorInfo = 55, GetOnnxTypeFromTypeInfo = 56,
	GetTensorElementType = 60, GetDimensionsCount = 61, GetDimensions = 62, GetSymbolicDimensions = 63, GetTensorTypeAndShape = 65,
	CreateCpuMemoryInfo = 69, AllocatorFree = 76, GetAllocatorWithDefaultOptions = 78,
	ReleaseStatus = 93, ReleaseSession = 95, ReleaseValue = 96, ReleaseRunOptions = 97, ReleaseTypeInfo = 98,
	ReleaseTensorTypeAndShapeInfo = 99, GetStringTensorElementLength = 127, GetStringTensorElement = 128,
	AddRunConfigEntry = 165, GetResizedStringTensorElementBuffer = 252, TensorTypeAndShape_HasShape = 390,
};

enum { API_VERSION = 25, LOG_FATAL = 4, KIND_TENSOR = 1, TYPE_STRING = 8, LENGTH_PREFIX = 4 };

static void *const *api;
static void *env, *host_memory, *allocator;

#define FUNCTION(result, place, ...) ((result (*)(__VA_ARGS__))api[place])
#define RELEASE(place, object) FUNCTION(void, place, void *)(object)
#define LIST(...) __VA_ARGS__
// CALL does nothing once the variable failure is set, and sets it if the call fails.
#define CALL(place, types, ...) (failure = failure ? failure : message(FUNCTION(void *, place, LIST types)(__VA_ARGS__)))

static char *message(void *status) {
	if (!status) return NULL;
	char *text = strdup(FUNCTION(const char *, GetErrorMessage, void *)(status));
	RELEASE(ReleaseStatus, status);
	return text;
}

char *ort_bind(const char *path) {
	typedef struct { void *const *(*get_api)(uint32_t); } base;
	void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
	const base *(*get_base)(void) = library ? dlsym(library, "OrtGetApiBase") : NULL;
	if (!get_base || !(api = get_base()->get_api(API_VERSION))) return strdup("it lacks ONNX Runtime's C API");
	ort_survive_overflow(get_base);
	char *failure = NULL;
	CALL(CreateEnv, (int, const char *, void **), LOG_FATAL, "gantry", &env); // the process's one, which exists already
	CALL(CreateCpuMemoryInfo, (int, int, void **), 0, 0, &host_memory);
	CALL(GetAllocatorWithDefaultOptions, (void **), &allocator);
	return failure;
}

char *ort_open(const char *path, const void *model, size_t size, void *options, void **session) {
	char *failure = NULL;
	if (path) return CALL(CreateSession, (void *, const char *, void *, void **), env, path, options, session);
	return CALL(CreateSessionFromArray, (void *, const void *, size_t, void *, void **), env, model, size, options, session);
}

void ort_close(void *session) { RELEASE(ReleaseSession, session); }

char *ort_count(void *session, int role, size_t *count) {
	char *failure = NULL;
	return CALL(SessionGetInputCount + role, (void *, size_t *), session, count);
}

static char *read_shape(void *info, int32_t *type, int32_t *rank, int64_t *shape) {
	char *failure = NULL;
	size_t axes = 0;
	CALL(GetTensorElementType, (void *, int32_t *), info, type);
	CALL(GetDimensionsCount, (void *, size_t *), info, &axes);
	if (axes > ORT_MAX_RANK) return strdup("a tensor has more than 32 axes");
	*rank = axes;
	return CALL(GetDimensions, (void *, int64_t *, size_t), info, shape, axes);
}

char *ort_describe(void *session, int role, size_t index, ort_info *info) {
	char *failure = NULL, *name = NULL;
	void *type = NULL, *tensor = NULL;
	if (CALL(SessionGetInputName + role, (void *, size_t, void *, char **), session, index, allocator, &name)) return failure;
	info->name = strdup(name);
	CALL(AllocatorFree, (void *, void *), allocator, name);
	CALL(SessionGetInputTypeInfo + role, (void *, size_t, void **), session, index, &type);
	CALL(GetOnnxTypeFromTypeInfo, (void *, int32_t *), type, &info->kind);
	if (info->kind == KIND_TENSOR && !CALL(CastTypeInfoToTensorInfo, (void *, void **), type, &tensor)) {
		const char *symbols[ORT_MAX_RANK] = {0};
		failure = read_shape(tensor, &info->type, &info->rank, info->shape);
		CALL(GetSymbolicDimensions, (void *, const char **, size_t), tensor, symbols, info->rank);
		if (symbols[0]) info->batch = strdup(symbols[0]);
		if (!FUNCTION(bool, TensorTypeAndShape_HasShape, void *)(tensor)) info->rank = -1;
	}
	RELEASE(ReleaseTypeInfo, type);
	return failure;
}

char *ort_run_options(const char *shrink, void **options) {
	char *failure = NULL;
	CALL(CreateRunOptions, (void **), options);
	CALL(RunOptionsSetRunLogSeverityLevel, (void *, int), *options, LOG_FATAL);
	if (*shrink) CALL(AddRunConfigEntry, (void *, const char *, const char *), *options, "memory.enable_memory_arena_shrinkage", shrink);
	return failure;
}

void ort_release_run_options(void *options) { RELEASE(ReleaseRunOptions, options); }

void ort_release_value(void *value) { RELEASE(ReleaseValue, value); }

// lend makes a value of an input. Only strings are copied; the caller has checked their framing.
static char *lend(const ort_tensor *t, void **value) {
	char *failure = NULL;
	if (t->type != TYPE_STRING && t->size > 0) {
		return CALL(CreateTensorWithDataAsOrtValue, (void *, void *, size_t, const int64_t *, size_t, int, void **),
			host_memory, t->data, t->size, t->shape, t->rank, t->type, value);
	}
	CALL(CreateTensorAsOrtValue, (void *, const int64_t *, size_t, int, void **), allocator, t->shape, t->rank, t->type, value);
	const char *data = t->data;
	for (size_t at = 0, i = 0; at < t->size && !failure; i++) {
		uint32_t length;
		char *element;
		memcpy(&length, data + at, LENGTH_PREFIX);
		if (!CALL(GetResizedStringTensorElementBuffer, (void *, size_t, size_t, char **), *value, i, length, &element)) {
			memcpy(element, data + at + LENGTH_PREFIX, length);
		}
		at += LENGTH_PREFIX + (size_t)length;
	}
	return failure;
}

static char *frame_strings(void *value, ort_tensor *t) {
	char *failure = NULL;
	size_t count = 1, text = 0;
	for (int axis = 0; axis < t->rank; axis++) count *= t->shape[axis];
	if (count == 0 || CALL(GetStringTensorDataLength, (void *, size_t *), value, &text)) return failure;
	char *at = t->data = malloc(t->size = text + count * LENGTH_PREFIX);
	if (!at) return strdup("Failed to allocate memory for an output's strings");
	for (size_t i = 0; i < count && !failure; i++) {
		size_t length = 0;
		CALL(GetStringTensorElementLength, (void *, size_t, size_t *), value, i, &length);
		memcpy(at, &(uint32_t){length}, LENGTH_PREFIX);
		CALL(GetStringTensorElement, (void *, size_t, size_t, void *), value, length, i, at + LENGTH_PREFIX);
		at += LENGTH_PREFIX + length;
	}
	return failure;
}

static char *inspect(void *value, ort_tensor *t) {
	char *failure = NULL;
	void *info = NULL;
	if (CALL(GetTensorTypeAndShape, (void *, void **), value, &info)) return failure;
	failure = read_shape(info, &t->type, &t->rank, t->shape);
	RELEASE(ReleaseTensorTypeAndShapeInfo, info);
	if (!failure && t->type == TYPE_STRING) return frame_strings(value, t);
	t->value = value;
	return CALL(GetTensorMutableData, (void *, void **), value, &t->data);
}

char *ort_run(void *session, void *options, ort_tensor *tensors, size_t inputs, size_t outputs) {
	size_t all = inputs + outputs;
	void **values = calloc(2 * all, sizeof *values), **names = values + all;
	if (!values) return strdup("Failed to allocate memory for a run");
	char *failure = NULL;
	for (size_t i = 0; i < all && !failure; i++) {
		names[i] = tensors[i].name;
		if (i < inputs) failure = lend(&tensors[i], &values[i]);
	}
	CALL(Run, (void *, void *, void **, void **, size_t, void **, size_t, void **),
		session, options, names, values, inputs, names + inputs, outputs, values + inputs);
	for (size_t i = inputs; i < all && !failure; i++) failure = inspect(values[i], &tensors[i]);
	for (size_t i = 0; i < all; i++) {
		if (failure && i >= inputs && !tensors[i].value) free(tensors[i].data);
		if (failure || !tensors[i].value) RELEASE(ReleaseValue, values[i]);
	}
	free(values);
	return failure;
}
