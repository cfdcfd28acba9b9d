# Each entry pins one set of weights. `gguf` is tried first; where the hub rejects it or it lacks the
# quantization, `safetensors` is converted. `quantization` applies when the name has none.
# `sha256` pins files beyond the revision. The first entry is the default.
- name: smollm3-3b
  aliases: [smollm3]
  description: Conversation and tools
  tested: true
  gguf:
    quantization: Q4_K_M
    size: 1.9 GB
    repository: ggml-org/SmolLM3-3B-GGUF
    revision: 4965cb60b150737b68a0408c36aeefb65078f894
    sha256:
      SmolLM3-Q4_K_M.gguf: 8334b850b7bd46238c16b0c550df2138f0889bf433809008cc17a8b05761863e
  safetensors:
    quantization: Q4_0
    size: 1.8 GB
    repository: HuggingFaceTB/SmolLM3-3B
    revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
    sha256:
      model-00001-of-00002.safetensors: e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd
      model-00002-of-00002.safetensors: 6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43

- name: minicpm5-2b
  description: Conversation and tools
  gguf:
    quantization: Q4_K_M
    size: 1.6 GB
    repository: openbmb/MiniCPM5-2B-GGUF
    revision: 2079a22f3beaa4e306449978533478fe0522f4b3
    sha256:
      MiniCPM5-2B-Q4_K_M.gguf: ec2d5801640099e97d8d7e8003ad4d81f336e757811f03a26173dddf386602fd

- name: qwen3-1.7b
  description: Conversation and tools
  gguf:
    quantization: Q4_K_M
    size: 1.3 GB
    repository: ggml-org/Qwen3-1.7B-GGUF
    revision: daeb8e2d528a760970442092f6bf1e55c3b659eb
    sha256:
      Qwen3-1.7B-Q4_K_M.gguf: d2387ca2dbfee2ffabce7120d3770dadca0b293052bc2f0e138fdc940d9bc7b5

- name: smollm2-1.7b
  description: Conversation; weak at tools
  tested: true
  safetensors:
    quantization: Q4_0
    size: 1.0 GB
    repository: HuggingFaceTB/SmolLM2-1.7B-Instruct
    revision: 31b70e2e869a7173562077fd711b654946d38674
    sha256:
      model.safetensors: f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8

- name: smollm2-360m
  description: Benchmarks; no tools
  tested: true
  safetensors:
    quantization: Q8_0
    size: 386 MB
    repository: HuggingFaceTB/SmolLM2-360M-Instruct
    revision: a10cc1512eabd3dde888204e902eca88bddb4951
    sha256:
      model.safetensors: e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e

- name: smollm2-135m
  description: Tests; no tools
  tested: true
  safetensors:
    quantization: Q8_0
    size: 145 MB
    repository: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    sha256:
      model.safetensors: 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
