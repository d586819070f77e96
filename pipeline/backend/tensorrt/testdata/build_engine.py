"""Has the real TensorRT-RTX builder compile a graph for cards that need not be here.

    build_engine.py MODEL.onnx MIN OPT MAX SM...     with shapes such as 1x3x640x640, and cards such as SM86
"""

import sys
from pathlib import Path

import tensorrt_rtx_bindings as trt


def build(model: bytes, shapes: list[list[int]], card: str) -> int:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model):
        sys.exit("\n".join(str(parser.get_error(i)) for i in range(parser.num_errors)))
    config = builder.create_builder_config()
    if shapes[0] != shapes[2]:
        profile = builder.create_optimization_profile()
        profile.set_shape(network.get_input(0).name, *shapes)
        config.add_optimization_profile(profile)
    config.num_compute_capabilities = 1
    if not config.set_compute_capability(getattr(trt.ComputeCapability, card), 0):
        sys.exit(f"the builder does not know {card}")
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        sys.exit(f"the build for {card} failed")
    return engine.nbytes


def main() -> None:
    model = Path(sys.argv[1]).read_bytes()
    shapes = [[int(size) for size in shape.split("x")] for shape in sys.argv[2:5]]
    for card in sys.argv[5:]:
        print(card, build(model, shapes, card), "bytes")


if __name__ == "__main__":
    main()
