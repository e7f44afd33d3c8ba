# A stack for compiling vLLM's HIP sources without AMD's packages: see docs/hip-test-stack.md.
# Its torch is a CPU build, so the extensions load only beside a stub, and its images cannot serve.

FROM base AS torch
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=source=install_conda.py,target=/install_conda.py --mount=from=pins,target=/pins \
    --mount=type=cache,id=rocm-images-conda,target=/root/.cache/rattler,sharing=locked \
    sh /common/with-site sh /common/apt-install ca-certificates python3-venv \
 && python3 -m venv /opt/installers \
 && sh /common/with-site /opt/installers/bin/pip install --quiet py-rattler==0.30.0 uv==0.13.15 \
 && sh /common/with-site /opt/installers/bin/python /install_conda.py /opt/vllm /pins/conda.txt
ARG TRITON_VERSION
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=type=cache,id=rocm-images-uv,target=/root/.cache/uv \
    sh /common/with-site /opt/installers/bin/uv pip install --python /opt/vllm/bin/python --no-deps \
        "triton==$TRITON_VERSION"

FROM base AS runtime
ARG HIP_SUITE
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=source=debian-hip,target=/debian-hip --mount=source=install-runtime,target=/install-runtime \
    sh /common/with-site sh /install-runtime
COPY --link --from=torch /opt/vllm /opt/vllm
ENV PATH=/opt/vllm/bin:$PATH

FROM torch AS headers
RUN --mount=source=hipify_headers.py,target=/hipify_headers.py --network=none \
    /opt/vllm/bin/python /hipify_headers.py /opt/vllm/include /opt/torch-hip/include

FROM runtime AS toolchain
ARG HIP_SUITE ROCM_VERSION
RUN --mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca \
    --mount=source=debian-hip,target=/debian-hip --mount=source=install-toolchain,target=/install-toolchain \
    sh /common/with-site sh /install-toolchain
COPY --link --from=torch /opt/installers/bin/uv /opt/toolchain/uv
COPY --link --from=headers /opt/torch-hip /opt/torch-hip
COPY --link TorchConfig.cmake /opt/torch-hip/
COPY --link after-compile stub_torch_hip.py /opt/toolchain/
ARG HOST_ONLY=0
ENV VLLM_TARGET_DEVICE=rocm HOST_ONLY=$HOST_ONLY \
    CMAKE_ARGS="-DTorch_DIR=/opt/torch-hip -DCMAKE_HIP_COMPILER=/opt/llvm/bin/clang++"

# No device packages, but BuildKit does not accept an empty stage as a context.
FROM scratch AS device
WORKDIR /opt/vllm
