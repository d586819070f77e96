"""What a model.py imports, under the names that Triton gives it."""

from __future__ import annotations

from typing import Any, NoReturn

import gantry_request
import gantry_response
import gantry_tensor
import numpy as np
from gantry_config import ModelConfig  # noqa: F401
from gantry_errors import TritonError, TritonModelException  # noqa: F401
from gantry_link import link
from gantry_report import Logger, MetricFamily  # noqa: F401
from gantry_request import InferenceRequest, InferenceTrace, PreferredMemory  # noqa: F401
from gantry_response import InferenceResponse, InferenceResponseSender  # noqa: F401
from gantry_tensor import Tensor

TRITONSERVER_REQUEST_FLAG_SEQUENCE_START = 1
TRITONSERVER_REQUEST_FLAG_SEQUENCE_END = 2
TRITONSERVER_RESPONSE_COMPLETE_FINAL = gantry_response.COMPLETE_FINAL
TRITONSERVER_REQUEST_RELEASE_ALL = gantry_request.RELEASE_ALL
TRITONSERVER_REQUEST_RELEASE_RESCHEDULE = 2
TRITONSERVER_MEMORY_CPU = gantry_request.MEMORY_CPU
TRITONSERVER_MEMORY_GPU = gantry_request.MEMORY_GPU

_TYPE_NAMES = ("BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "STRING")
TRITON_STRING_TO_NUMPY = {f"TYPE_{name}": gantry_tensor.NUMPY_TYPES[number] for number, name in enumerate(_TYPE_NAMES, 1)}
TRITON_STRING_TO_NUMPY["TYPE_BOOL"] = bool


def get_input_tensor_by_name(inference_request: InferenceRequest, name: str) -> Tensor | None:
    return next((tensor for tensor in inference_request.inputs() if tensor.name() == name), None)


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    return next((tensor for tensor in inference_response.output_tensors() if tensor.name() == name), None)


def get_input_config_by_name(model_config: dict[str, Any], name: str) -> dict[str, Any] | None:
    return next((tensor for tensor in model_config.get("input", ()) if tensor["name"] == name), None)


def get_output_config_by_name(model_config: dict[str, Any], name: str) -> dict[str, Any] | None:
    return next((tensor for tensor in model_config.get("output", ()) if tensor["name"] == name), None)


def using_decoupled_model_transaction_policy(model_config: dict[str, Any]) -> bool:
    return bool(model_config.get("model_transaction_policy", {}).get("decoupled"))


def triton_string_to_numpy(triton_type_string: str) -> Any:
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: int) -> Any:
    return gantry_tensor.NUMPY_TYPES.get(data_type)


def numpy_to_triton_type(data_type: Any) -> int | None:
    return gantry_tensor.type_number(data_type)


def serialize_byte_tensor(input_tensor: np.ndarray) -> Any:
    if input_tensor.size == 0:
        return ()
    if input_tensor.dtype.kind not in "OS":
        raise TritonModelException(f"only an array of objects or bytes can be serialized, and this one is {input_tensor.dtype}")
    return gantry_tensor.pack_elements(input_tensor)


def deserialize_bytes_tensor(encoded_tensor: Any) -> np.ndarray:
    return gantry_tensor.unpack_elements(encoded_tensor)


def get_model_dir() -> str:
    return link.model_dir


is_model_ready = gantry_request.is_model_ready


def load_model(model_name: str, config: str = "", files: Any = None) -> None:
    if config or files or not is_model_ready(model_name):
        raise TritonModelException(f"loading is not supported in a model; load '{model_name}' first, through the server's API or --load-model")


def unload_model(model_name: str, unload_dependents: bool = False) -> NoReturn:
    raise TritonModelException(f"unloading is not supported in a model; unload '{model_name}' through the server's API")
