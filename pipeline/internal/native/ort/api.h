// The part of ONNX Runtime's C API that makes and runs sessions. Each function returns NULL, or a message to free.
#include <stddef.h>
#include <stdint.h>

#define ORT_MAX_RANK 32

enum { ORT_INPUT, ORT_OUTPUT, ORT_INITIALIZER };

typedef struct {
	char *name;    // to free
	char *batch;   // to free: the first axis's symbolic name, if it has one
	int32_t kind;  // ONNXType
	int32_t type;  // ONNXTensorElementDataType
	int32_t rank;  // -1 if it is unknown
	int64_t shape[ORT_MAX_RANK];
} ort_info;

// ort_tensor is an input or output. Strings are framed as KServe frames them.
typedef struct {
	char *name;
	void *data;
	size_t size;   // set for the strings of an output, whose data is then to free
	void *value;   // holds any other output's data until ort_release_value
	int32_t type;
	int32_t rank;
	int64_t shape[ORT_MAX_RANK];
} ort_tensor;

// ort_bind takes a library that is loaded already.
char *ort_bind(const char *path);

// ort_survive_overflow guards the integer divisions of the library that holds the function.
void ort_survive_overflow(void *function);

// ort_open reads the file at path, or else the model in memory.
char *ort_open(const char *path, const void *model, size_t size, void *options, void **session);
void ort_close(void *session);
char *ort_count(void *session, int role, size_t *count);
char *ort_describe(void *session, int role, size_t index, ort_info *info);

// ort_run_options makes the options of quiet runs. shrink names the arenas to shrink after each, or is empty.
char *ort_run_options(const char *shrink, void **options);
void ort_release_run_options(void *options);

// ort_run takes the inputs and then the outputs in one list. After a failure nothing is left to release.
char *ort_run(void *session, void *options, ort_tensor *tensors, size_t inputs, size_t outputs);
void ort_release_value(void *value);
