package runtimes

// published is what Gantry installs. Sizes are in bytes, and each hash is the SHA-256 of the wheel for x86-64.
//
// Only what the engines open is unpacked. cuDNN's libcudnn_adv serves recurrent networks, and of cuBLAS it opens
// only cuBLASLt.
func published() catalogue {
	return catalogue{onnxRuntime: onnxRuntimeWheel(), sets: []set{cuda13(), cuda12()}}
}

// cuda13 has the versions that the GPU tests run with.
func cuda13() set {
	const lib = "nvidia/cu13/lib/"
	return set{
		cuda: 13, oldestCompute: Turing, oldestDriver: 13000,
		wheels: []wheel{
			nvidiaWheel(CUDNN, "nvidia_cudnn_cu13-9.14.0.64-py3-none-manylinux_2_27_x86_64.whl", 350763257,
				"024ce8f7571d322991ecadbe82907df2e89b5f36597d03436413ec6dd7c9fe54", 18174,
				take(cudnnLib+"libcudnn.so.9", 125144),
				take(cudnnLib+"libcudnn_graph.so.9", 4451872),
				take(cudnnLib+"libcudnn_ops.so.9", 37758664),
				take(cudnnLib+"libcudnn_cnn.so.9", 4204104),
				take(cudnnLib+"libcudnn_heuristic.so.9", 56629648),
				take(cudnnLib+"libcudnn_engines_precompiled.so.9", 234907992),
				take(cudnnLib+"libcudnn_engines_runtime_compiled.so.9", 27290104)),
			nvidiaWheel(CUBLAS, "nvidia_cublas-13.0.2.14-py3-none-manylinux_2_27_x86_64.whl", 420882912,
				"0cf238ffdbe46c00cb9aa98e7bca745c223a5ca5a53e686ac8b3e5a08fe80d6c", 59262,
				take(lib+"libcublasLt.so.13", 539533072)),
			nvidiaWheel(NVRTC, "nvidia_cuda_nvrtc-13.0.88-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl", 90215200,
				"ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575", 59262,
				take(lib+"libnvrtc.so.13", 109338064),
				take(lib+"libnvrtc-builtins.so.13.0", 4380616)),
			nvidiaWheel(NVJPEG, "nvidia_nvjpeg-13.0.1.86-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl", 3719559,
				"f658a05c48702219b3db52e194c2ea1ff0ccd3fbf2b75127b4a573074cc22fd5", 59262,
				take(lib+"libnvjpeg.so.13", 5871216)),
		},
		tensorRT: tensorRTWheel("onnxruntime_ep_nv_tensorrt_rtx_cu13-0.5.0-py3-none-manylinux_2_28_x86_64.whl", 146476965,
			"32f575c633d171b4edf4b53d3bb22b72a6c9c0a850d2982ce9a788a5d40d3298",
			take(pluginLib+"libcudart.so.13.4.36", 798496),
			take(pluginLib+"libtensorrt_plugins.so", 69706480),
			take(pluginLib+"libtensorrt_rtx.so.1.7.1", 234013248, "libtensorrt_rtx.so.1", "libtensorrt_rtx.so")),
	}
}

// cuda12 has the last cuDNN and NVRTC that know Pascal and Volta.
func cuda12() set {
	return set{
		cuda: 12, oldestCompute: Pascal, oldestDriver: OldestDriver,
		wheels: []wheel{
			nvidiaWheel(CUDNN, "nvidia_cudnn_cu12-9.10.2.21-py3-none-manylinux_2_27_x86_64.whl", 706758467,
				"949452be657fa16687d0930933f032835951ef0892b37d2d53824d1a84dc97a8", 18174,
				take(cudnnLib+"libcudnn.so.9", 125136),
				take(cudnnLib+"libcudnn_graph.so.9", 4439912),
				take(cudnnLib+"libcudnn_ops.so.9", 127936080),
				take(cudnnLib+"libcudnn_cnn.so.9", 6301096),
				take(cudnnLib+"libcudnn_heuristic.so.9", 58726712),
				take(cudnnLib+"libcudnn_engines_precompiled.so.9", 547383096),
				take(cudnnLib+"libcudnn_engines_runtime_compiled.so.9", 23094328)),
			nvidiaWheel(CUBLAS, "nvidia_cublas_cu12-12.9.1.4-py3-none-manylinux_2_27_x86_64.whl", 581242350,
				"453611eb21a7c1f2c2156ed9f3a45b691deda0440ec550860290dc901af5b4c2", 59262,
				take("nvidia/cublas/lib/libcublasLt.so.12", 749205904)),
			nvidiaWheel(NVRTC, "nvidia_cuda_nvrtc_cu12-12.9.86-py3-none-manylinux2010_x86_64.manylinux_2_12_x86_64.whl", 89568129,
				"210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4", 59262,
				take("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", 106244480),
				take("nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.9", 7202760)),
			nvidiaWheel(NVJPEG, "nvidia_nvjpeg_cu12-12.4.0.76-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl", 5313609,
				"3888f10b32fbd58e80166c48e01073732d752fa5f167b7cb5b9615f1c6375a20", 59262,
				take("nvidia/nvjpeg/lib/libnvjpeg.so.12", 9352784)),
		},
		tensorRT: tensorRTWheel("onnxruntime_ep_nv_tensorrt_rtx_cu12-0.5.0-py3-none-manylinux_2_28_x86_64.whl", 170534401,
			"d71fcbaf4adc627d82fffa6bbac9300a4bfc58fbfa604929b601d22211083d47",
			take(pluginLib+"libcudart.so.12.9.79", 741088),
			take(pluginLib+"libtensorrt_plugins.so", 118795472),
			take(pluginLib+"libtensorrt_rtx.so.1.7.1", 220572064, "libtensorrt_rtx.so.1", "libtensorrt_rtx.so")),
	}
}

// Folders inside the wheels.
const (
	cudnnLib  = "nvidia/cudnn/lib/"
	pluginLib = "onnxruntime_ep_nv_tensorrt_rtx/"
)

func nvidiaWheel(title, file string, size int64, hash string, licenceSize int64, members ...member) wheel {
	w := wheel{title: title, file: file, size: size, hash: hash}
	licence := w.project() + "-" + w.version() + ".dist-info/licenses/License.txt"
	members = append(members, member{path: licence, name: title + "-LICENSE.txt", size: licenceSize})
	w.members = members
	return w
}

// tensorRTWheel adds the members that are the same for both CUDA releases.
// TensorRT opens its own parts by the names of the links, and crashes without them.
func tensorRTWheel(file string, size int64, hash string, members ...member) wheel {
	return wheel{title: TensorRT, file: file, size: size, hash: hash, members: append(members,
		take(pluginLib+"libonnxruntime_providers_nv_tensorrt_rtx.so", 5113208),
		take(pluginLib+"libtensorrt_shim.so", 1530568),
		take(pluginLib+"libtensorrt_onnxparser_rtx.so.1.7.1", 4097984, "libtensorrt_onnxparser_rtx.so.1", "libtensorrt_onnxparser_rtx.so"),
		member{path: pluginLib + "README.txt", name: TensorRT + "-LICENSE.txt", size: 1466}, // it points to the licence
		member{path: pluginLib + "Acknowledgements.txt", name: TensorRT + "-NOTICES.txt", size: 105200},
	)}
}

func onnxRuntimeWheel() wheel {
	return wheel{
		title: ONNXRuntime, file: "onnxruntime-1.25.1-cp312-cp312-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl", size: 18024586,
		hash: "905409e9eb2ef87f8226e073f56e71faf731c3e480ebd34952cf953730e4a4ff",
		members: []member{
			take("onnxruntime/capi/libonnxruntime.so.1.25.1", 22769624),
			{path: "onnxruntime/LICENSE", name: "ONNXRuntime-LICENSE.txt", size: 1073},
			{path: "onnxruntime/ThirdPartyNotices.txt", name: "ONNXRuntime-NOTICES.txt", size: 325054},
		},
	}
}
