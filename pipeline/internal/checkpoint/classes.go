package checkpoint

import (
	"slices"
	"strings"
)

// renamedModules maps the other names that a module has had in some release to one.
var renamedModules = map[string]string{
	"__builtin__":            "builtins",
	"numpy._core.multiarray": "numpy.core.multiarray",
	"pathlib._local":         "pathlib",
}

func modernName(module, name string) Class {
	if renamed, ok := renamedModules[module]; ok {
		module = renamed
	}
	return Class(module + "." + name)
}

// plainData lists, by module, the names with which Python, NumPy and PyTorch pickle values that are no part of a network.
var plainData = map[string][]string{
	// getattr is how a bound method is pickled, as in a fused model. Like every call here, it is only recorded.
	"builtins":              {"bytearray", "bytes", "dict", "float", "frozenset", "getattr", "int", "list", "range", "set", "slice", "str", "tuple"},
	"_codecs":               {"encode"},
	"argparse":              {"Namespace"},
	"collections":           {"OrderedDict", "defaultdict"},
	"datetime":              {"date", "datetime", "timedelta", "timezone"},
	"dill._dill":            {"_create_array", "_create_dtypemeta", "_load_type"},
	"numpy":                 {"dtype", "ndarray"},
	"numpy.core.multiarray": {"_reconstruct", "scalar"},
	"pathlib":               {"Path", "PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"},
	"types":                 {"SimpleNamespace"},
	"torch": {
		"Size", "Tensor", "device", "bfloat16", "float16", "float32", "float64", "int32", "int64",
		"BFloat16Storage", "BoolStorage", "ByteStorage", "CharStorage", "DoubleStorage", "FloatStorage", "HalfStorage",
		"IntStorage", "LongStorage", "ShortStorage",
	},
	"torch._tensor":       {"_rebuild_from_type_v2"},
	"torch._utils":        {"_rebuild_parameter", "_rebuild_parameter_with_state", "_rebuild_tensor", "_rebuild_tensor_v2"},
	"torch.torch_version": {"TorchVersion"},
}

// Module is the dotted name without its last part.
func (c Class) Module() string { return strings.TrimSuffix(string(c), "."+c.Name()) }

func isPlainData(class Class) bool { return slices.Contains(plainData[class.Module()], class.Name()) }
